#pragma once

#include <limits>

#include "reference/seq_concat.h"
#include "selftest/kernels/engine/arithmetic.h"
#include "selftest/kernels/engine/sums.h"

namespace seqparity::selftest {

/// A softmax is one operation even in an eager kernel, so its sums are not rounded.
template <class T>
T softmax_total(Style style, const T* terms, Index size) {
  style.eager = false;
  T total = 0;
  add_rows<T>(style, {&total, 1}, {terms, size, 1});
  return total;
}

template <class T>
void softmax(const Style& style, const T* x, Index size, T* y) {
  T top = std::numeric_limits<T>::lowest();
  T running = 0;
  for (Index j = 0; j < size; ++j) {
    if (style.softmax == Softmax::online) {
      running = x[j] > top ? running * std::exp(top - x[j]) + 1 : running + std::exp(x[j] - top);
    }
    top = std::max(top, x[j]);
  }
  if (style.defect == Defect::softmax_unshifted) top = 0;
  for (Index j = 0; j < size; ++j) y[j] = std::exp(x[j] - top);
  const T total = style.softmax == Softmax::online ? running : softmax_total(style, y, size);
  for (Index j = 0; j < size; ++j)
    y[j] = style.softmax == Softmax::divide ? y[j] / total : y[j] * (1 / total);
}

template <class T>
void softmax_backward(const Style& style, const T* y, const T* dy, Index size, T* dx) {
  for (Index j = 0; j < size; ++j) dx[j] = y[j] * dy[j];
  const T mean = softmax_total(style, dx, size);
  for (Index j = 0; j < size; ++j) {
    dx[j] = style.slope == Slope::rearranged ? dx[j] - y[j] * mean : y[j] * (dy[j] - mean);
  }
}

/// Output sequence s before the activation.
template <class T>
std::vector<T> concat_arguments(const Style& style, const SeqConcat<T>& layer, Index s) {
  std::vector<T> x = reference::joined_sequence(layer, s);
  if (style.eager) round_row(style.stored, x.data(), std::ssize(x));
  return x;
}

template <class T>
void seq_concat_forward(const Style& style, const SeqConcat<T>& layer, Saved* /*saved*/) {
  for (Index s = 0; s < layer.output_offsets.size(); ++s) {
    layer.output_offsets[s] = layer.left_offsets[s] + layer.right_offsets[s];
  }
  for (Index s = 0; s + 1 < layer.left_offsets.size(); ++s) {
    const std::vector<T> x = concat_arguments(style, layer, s);
    T* y = layer.output.row(layer.left_offsets[s] + layer.right_offsets[s]);
    if (const Index group = reference::softmax_group(layer, std::ssize(x))) {
      for (Index i = 0; i < std::ssize(x); i += group) softmax(style, &x[i], group, y + i);
    } else {
      Arithmetic<T>(style).activate(layer.activation, x.data(), std::ssize(x), y);
    }
  }
}

template <class T>
void seq_concat_backward(const Style& style, const SeqConcat<T>& layer, const Saved& /*saved*/,
                         const SeqConcatGradients<T>& grad) {
  reference::clear_unless(grad.accumulate, grad.left, grad.right, grad.bias);
  if (!grad.output) return;
  const Arithmetic<T> math(style);
  Table<T> joined(layer.output.rows(), layer.output.columns());
  for (Index s = 0; s + 1 < layer.left_offsets.size(); ++s) {
    const std::vector<T> x = concat_arguments(style, layer, s);
    Index next = layer.left_offsets[s] + layer.right_offsets[s];
    const T* y = layer.output.row(next);
    const T* dy = grad.output.row(next);
    T* dx = joined.row(next);
    if (const Index group = reference::softmax_group(layer, std::ssize(x))) {
      for (Index i = 0; i < std::ssize(x); i += group) softmax_backward(style, y + i, dy + i, group, dx + i);
    } else {
      for (Index i = 0; i < std::ssize(x); ++i) dx[i] = dy[i] * math.slope(layer.activation, x[i], y[i]);
    }
    math.store(dx, std::ssize(x));
    for (Index row = layer.left_offsets[s]; row < layer.left_offsets[s + 1]; ++row) {
      reference::add_to(grad.left, row, joined.row(next++));
    }
    for (Index row = layer.right_offsets[s]; row < layer.right_offsets[s + 1]; ++row) {
      reference::add_to(grad.right, row, joined.row(next++));
    }
  }
  add_rows(style, grad.bias, joined.view());
}

}  // namespace seqparity::selftest
