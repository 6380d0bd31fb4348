#pragma once

#include "core/kernels.h"
#include "optimized/cpu/engine.h"

namespace seqparity::optimized {

template <class T>
Kernel<Gru<T>> gru_kernel(const Engine<T>& engine);
template <class T>
Kernel<Lstm<T>> lstm_kernel(const Engine<T>& engine);
template <class T>
Kernel<Rnn<T>> rnn_kernel(const Engine<T>& engine);
template <class T>
Kernel<LstmStep<T>> lstm_step_kernel();
template <class T>
Kernel<SeqConcat<T>> seq_concat_kernel();
template <class T>
Kernel<OuterProduct<T>> outer_product_kernel();

/// The engine must outlive the table. Layers without a matrix product are the same for every engine.
template <class T>
Kernels<T> kernels_on(const Engine<T>& engine) {
  return {.gru = gru_kernel(engine),
          .lstm = lstm_kernel(engine),
          .lstm_step = lstm_step_kernel<T>(),
          .seq_concat = seq_concat_kernel<T>(),
          .outer_product = outer_product_kernel<T>(),
          .rnn = rnn_kernel(engine),
          .extras = {"projection_weight", "hard_sigmoid"}};
}

}  // namespace seqparity::optimized
