#pragma once

#include "optimized/common/activation.h"
#include "optimized/cpu/simd/step.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

template <class T>
void rnn(const Step& step, const RnnStep<T>& arguments) {
  const RnnStep<T> rnn = arguments;  // Or the compiler would load them again after every store.
  const auto run = [&](auto activation) SEQPARITY_INLINED {
    for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
      const Pack<T> a = at.get(rnn.input.of(slot, row)) + at.get(rnn.input.bias);
      const Pack<T> h = common::activate(activation, a + at.get(rnn.sums.row(slot)));
      at.set(rnn.next.row(slot), h);
      at.set(rnn.hidden.row(row), h);
    });
  };
  rnn.activation.kind == Activation::tanh ? run(Activation::tanh) : run(rnn.activation);
}

template <class T>
void rnn_backward(const Step& step, const RnnStepBackward<T>& arguments) {
  const RnnStepBackward<T> rnn = arguments;
  for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
    const Pack<T> dh = at.get(rnn.carry.row(slot)) + at.get(rnn.upstream.row(row));
    const Pack<T> d = dh * common::slope(rnn.activation, at.get(rnn.hidden.row(row)));
    at.set(rnn.d_sums.row(slot), d);
    at.set(rnn.d_gates.row(row), d);
  });
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
