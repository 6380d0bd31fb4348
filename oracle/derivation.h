#pragma once

#include "layers/graph.h"
#include "oracle/bounds.h"
#include "oracle/rules.h"

namespace seqparity::oracle {

/// A tensor read as balls, by flat position. If it is absent, they are exact zeros.
class Source {
 public:
  Source() = default;
  Source(const Rules& rules, const Tensor* tensor, const Balls* balls = nullptr)
      : rules_(&rules), tensor_(tensor), balls_(balls) {}

  explicit operator bool() const { return tensor_ != nullptr; }

  /// As an input. A kernel rounds one that its storage type cannot hold.
  Ball operator[](Index at) const {
    if (tensor_ == nullptr) return {};
    if (balls_ != nullptr) return balls_->cells()[at];
    const double value = element(*tensor_, at);
    const DType storage = rules_->contract().storage;
    const bool fits = tensor_->dtype() == storage || round_to(storage, value) == value;
    return fits ? rules_->given(value) : rules_->stored(rules_->given(value));
  }

  /// As an anchor: the kernel may have gone on with more digits than it stored.
  Ball anchor(Index at) const { return rules_->stored(rules_->given(element(*tensor_, at))); }

  Balls matrix(const WeightView& view) const;

 private:
  const Rules* rules_ = nullptr;
  const Tensor* tensor_ = nullptr;
  const Balls* balls_ = nullptr;
};

/// What a layer's bound is derived from, and where it goes.
class Derivation {
 public:
  Derivation(const Case& of, const std::vector<std::string>& names, const Result& anchors,
             const Contract& contract, bool likely);
  Derivation(const Derivation&) = delete;
  Derivation& operator=(const Derivation&) = delete;

  const Case& subject;
  const Sizes sizes;
  Rules rules;
  InexactInputs inexact;

  Source input(std::string_view name) const {
    const auto found = inexact.find(name);
    return {rules, subject.find(name), found != inexact.end() ? found->second : nullptr};
  }
  /// What the kernel returned.
  Source shown(std::string_view name) const { return {rules, find(anchors_, name)}; }
  /// A gradient buffer's first contents.
  Source initial(std::string_view name) const { return {rules, find(subject.initial, name)}; }

  /// Whether this is a recurrence's input, or its gradient, and there is no input weight. A library that
  /// always projects gets an identity matrix, so the input and its gradient count as operands of a product
  /// all the same.
  bool lacks_input_weight(std::string_view name) const {
    return subject.layer->recurrent && (name == "input" || name == "grad_input") && !sizes.known('I');
  }

  /// The bound to fill in, or null if the tensor was not asked for.
  Bound* bound(std::string_view name);
  Balls* balls(std::string_view name);

  Bounds finish() && { return std::move(bounds_); }

  /// A finished gradient, added to what its buffer held.
  Ball accumulated(const Ball& gradient, const Ball& initial) const {
    if (rules.faint(gradient)) return {initial.mid, initial.rad + 3 * gradient.rad};
    return initial.mag() == 0 ? gradient : rules.rounded(gradient + initial, 1);
  }
  /// A gradient that sums over rows, stored `stores` times on the way if the type is narrow. `sum` is without
  /// the buffer's first contents.
  Ball summed(Sum sum, const Ball& initial, Index stores) const;

 private:
  const Result& anchors_;
  Bounds bounds_;
};

}  // namespace seqparity::oracle
