#pragma once

#include "core/error.h"
#include "core/saved.h"

namespace seqparity {

/// The inside of Saved, for kernels. Each kernel keeps a state type S of its own there.
struct SavedAccess {
  /// For forward: the S of an earlier call if there is one, else a new one.
  template <class S>
  static S& reuse(Saved& saved) {
    if (dynamic_cast<Holder<S>*>(saved.state_.get()) == nullptr) saved.state_ = std::make_unique<Holder<S>>();
    return static_cast<Holder<S>&>(*saved.state_).value;
  }

  /// For backward.
  template <class S>
  static const S& read(const Saved& saved) {
    const auto* holder = dynamic_cast<const Holder<S>*>(saved.state_.get());
    if (holder == nullptr) throw Error("backward needs the Saved that the same backend's forward filled");
    return holder->value;
  }

  /// A hash of the layer, shapes, offsets and attributes of the forward call; 0 before there was one.
  static std::uint64_t& signature(Saved& saved) { return saved.signature_; }
  static std::uint64_t signature(const Saved& saved) { return saved.signature_; }

 private:
  template <class S>
  struct Holder : Saved::State {
    S value;
  };
};

}  // namespace seqparity
