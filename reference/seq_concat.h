#pragma once

#include "core/options.h"
#include "core/saved.h"
#include "core/seq_concat.h"
#include "reference/activation.h"
#include "reference/rows.h"

namespace seqparity::reference {

/// Output sequence s before the activation, row after row.
template <class T>
Row<T> joined_sequence(const SeqConcat<T>& layer, Index s) {
  Row<T> x(layer.left.row(layer.left_offsets[s]), layer.left.row(layer.left_offsets[s + 1]));
  x.insert(x.end(), layer.right.row(layer.right_offsets[s]), layer.right.row(layer.right_offsets[s + 1]));
  for (Index i = 0; layer.bias && i < std::ssize(x); ++i) x[i] += layer.bias[i % layer.bias.size()];
  return x;
}

/// How many consecutive values of a sequence of `size` one softmax covers; 0 for an elementwise activation.
template <class T>
Index softmax_group(const SeqConcat<T>& layer, Index size) {
  if (layer.activation == Activation::softmax) return layer.left.columns();
  return layer.activation == Activation::sequence_softmax ? size : 0;
}

template <class T>
void seq_concat_forward(const SeqConcat<T>& layer, Saved* /*saved*/, const Options& /*options*/) {
  for (Index s = 0; s < layer.output_offsets.size(); ++s) {
    layer.output_offsets[s] = layer.left_offsets[s] + layer.right_offsets[s];
  }
  for (Index s = 0; s + 1 < layer.left_offsets.size(); ++s) {
    const Row<T> x = joined_sequence(layer, s);
    T* y = layer.output.row(layer.left_offsets[s] + layer.right_offsets[s]);
    if (const Index group = softmax_group(layer, std::ssize(x))) {
      for (Index i = 0; i < std::ssize(x); i += group) softmax(&x[i], group, y + i);
    } else {
      for (Index i = 0; i < std::ssize(x); ++i) y[i] = activate(layer.activation, x[i]);
    }
  }
}

template <class T>
void seq_concat_backward(const SeqConcat<T>& layer, const Saved& /*saved*/, const SeqConcatGradients<T>& grad,
                         const Options& /*options*/) {
  clear_unless(grad.accumulate, grad.left, grad.right, grad.bias);
  if (!grad.output) return;
  for (Index s = 0; s + 1 < layer.left_offsets.size(); ++s) {
    const Row<T> x = joined_sequence(layer, s);
    const Index first = layer.left_offsets[s] + layer.right_offsets[s];
    const T* y = layer.output.row(first);
    const T* dy = grad.output.row(first);
    Row<T> dx(x.size());
    if (const Index group = softmax_group(layer, std::ssize(x))) {
      for (Index i = 0; i < std::ssize(x); i += group) softmax_backward(y + i, dy + i, group, &dx[i]);
    } else {
      for (Index i = 0; i < std::ssize(x); ++i) dx[i] = dy[i] * slope(layer.activation, x[i], y[i]);
    }

    const T* next = dx.data();
    for (const auto& [side, offsets] :
         {std::pair(grad.left, layer.left_offsets), std::pair(grad.right, layer.right_offsets)}) {
      for (Index row = offsets[s]; row < offsets[s + 1]; ++row, next += layer.left.columns()) {
        add_to(side, row, next);
        add_to(as_row(grad.bias), 0, next);
      }
    }
  }
}

}  // namespace seqparity::reference
