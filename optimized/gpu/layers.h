#pragma once

#include "core/saved_access.h"
#include "optimized/gpu/queue.h"

// Each layer's two functions, with the contracts of Kernel. They enqueue their work.

namespace seqparity::gpu {

template <class Layer>
struct Enqueue {
  void (*forward)(Queue&, const Layer&, Saved*);
  void (*backward)(Queue&, const Layer&, const Saved&, const typename Layer::Gradients&);
};

template <class T>
Enqueue<Gru<T>> enqueue_gru();
template <class T>
Enqueue<Lstm<T>> enqueue_lstm();
template <class T>
Enqueue<LstmStep<T>> enqueue_lstm_step();
template <class T>
Enqueue<SeqConcat<T>> enqueue_seq_concat();
template <class T>
Enqueue<OuterProduct<T>> enqueue_outer_product();

}  // namespace seqparity::gpu
