#pragma once

#include "optimized/common/lstm.h"
#include "optimized/gpu/launch.cuh"

// What lstm and lstm_step share.

namespace seqparity::gpu {

/// The activations and the peepholes, without padding.
template <class T>
struct LstmAttributes {
  const T* weights;
  Activation gate, input, state;
  int has_peephole;

  template <class Layer>
  explicit LstmAttributes(const Layer& layer)
      : weights(layer.peephole.data()),
        gate(layer.gate_activation),
        input(layer.activation),
        state(layer.state_activation),
        has_peephole(layer.peephole.present()) {}

  SEQPARITY_DEVICE common::LstmForm<Activation> form() const {
    return {gate, input, state, has_peephole != 0};
  }

  SEQPARITY_DEVICE common::Peephole<T> peephole(Index column, Index width) const {
    return {or_zero(weights, column), or_zero(weights, width + column), or_zero(weights, 2 * width + column)};
  }
};

/// The four gates, from get(block).
template <class Get>
SEQPARITY_DEVICE auto get_gates(const Get& get) {
  return common::LstmGates<decltype(get(0))>{get(0), get(1), get(2), get(3)};
}

/// Calls set(block, gate) for the four gates.
template <class T, class Set>
SEQPARITY_DEVICE void set_gates(const common::LstmGates<T>& gates, const Set& set) {
  set(0, gates.g);
  set(1, gates.i);
  set(2, gates.f);
  set(3, gates.o);
}

}  // namespace seqparity::gpu
