#pragma once

#include "core/kernels.h"
#include "optimized/cpu/engine.h"

namespace seqparity::optimized {

// The passes of a recurrent layer, on valid arguments. Forward leaves kept_size() values in `kept` for
// backward, unless that is null.
template <class T>
Index kept_size(const Gru<T>& layer);
template <class T>
void forward_pass(const Execution<T>& execution, const Gru<T>& layer, T* kept);
template <class T>
void backward_pass(const Execution<T>& execution, const Gru<T>& layer, const T* kept,
                   const GruGradients<T>& grad);

template <class T>
Index kept_size(const Lstm<T>& layer);
template <class T>
void forward_pass(const Execution<T>& execution, const Lstm<T>& layer, T* kept);
template <class T>
void backward_pass(const Execution<T>& execution, const Lstm<T>& layer, const T* kept,
                   const LstmGradients<T>& grad);

/// Backward needs only `hidden`, which the caller keeps.
template <class T>
Index kept_size(const Rnn<T>& /*layer*/) {
  return 0;
}
template <class T>
void forward_pass(const Execution<T>& execution, const Rnn<T>& layer, T* kept);
template <class T>
void backward_pass(const Execution<T>& execution, const Rnn<T>& layer, const T* kept,
                   const RnnGradients<T>& grad);

template <class Layer, class T>
Kernel<Layer> recurrent_kernel(const Engine<T>& engine) {
  struct Kept {
    Block memory;
    T* values = nullptr;
  };
  return {[&engine](const Layer& layer, Saved* saved, const Options& options) {
            T* values = nullptr;
            if (saved != nullptr) {
              Kept& kept = SavedAccess::reuse<Kept>(*saved);
              values = kept.values = kept.memory.template reserve<T>(kept_size(layer));
            }
            forward_pass({engine, options.threads}, layer, values);
          },
          [&engine](const Layer& layer, const Saved& saved, const typename Layer::Gradients& grad,
                    const Options& options) {
            backward_pass<T>({engine, options.threads}, layer, SavedAccess::read<Kept>(saved).values, grad);
          }};
}

template <class T>
Kernel<LstmStep<T>> lstm_step_kernel();
template <class T>
Kernel<SeqConcat<T>> seq_concat_kernel();
template <class T>
Kernel<OuterProduct<T>> outer_product_kernel();
template <class T>
Kernel<LinearAttention<T>> linear_attention_kernel();

/// The engine must outlive the table. Layers without a matrix product are the same for every engine.
template <class T>
Kernels<T> kernels_on(const Engine<T>& engine) {
  return {.gru = recurrent_kernel<Gru<T>>(engine),
          .lstm = recurrent_kernel<Lstm<T>>(engine),
          .lstm_step = lstm_step_kernel<T>(),
          .seq_concat = seq_concat_kernel<T>(),
          .outer_product = outer_product_kernel<T>(),
          .rnn = recurrent_kernel<Rnn<T>>(engine),
          .extras = {"projection_weight", "hard_sigmoid"}};
}

}  // namespace seqparity::optimized
