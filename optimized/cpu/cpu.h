#pragma once

#include <memory>

#include "../../core/layers.h"

namespace seqparity::cpu {

/// The fastest kernels. T is float or double. A result has the same bits on every machine and at any thread
/// count, and a sequence's outputs do not depend on the batch around it.
///
/// Each calling thread keeps its scratch memory and its helper threads until it ends, so a repeated call
/// allocates nothing. The weights are read anew by every call.
template <class T>
const Kernels<T>& kernels();

/// A copy of one layer's weight matrices in the form that the kernels multiply by, which saves every call
/// from making it. Biases and peepholes are not copied. Several threads may use one at once.
///
///     const cpu::PackedWeights<float> packed(gru);
///     forward(packed.kernels(), gru);
template <class T>
class PackedWeights {
 public:
  /// Only the weight matrices need be set. Throws Error if their shapes do not fit each other.
  explicit PackedWeights(const Gru<T>& layer);
  explicit PackedWeights(const Lstm<T>& layer);
  explicit PackedWeights(const Rnn<T>& layer);
  PackedWeights(PackedWeights&&) noexcept;
  PackedWeights& operator=(PackedWeights&&) noexcept;
  ~PackedWeights();

  /// Gives the same bits as cpu::kernels(), with the weights as they were when packed. A layer must still
  /// view the same matrices, or the call throws Error. After changing their values, pack them again.
  const Kernels<T>& kernels() const;

 private:
  class Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace seqparity::cpu
