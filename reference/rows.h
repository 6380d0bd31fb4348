#pragma once

#include <algorithm>
#include <vector>

#include "core/view.h"

// The few operations on rows that the layers are written in. Absent tensors read as zeros and ignore writes.

namespace seqparity::reference {

template <class T>
using Row = std::vector<T>;

template <class T>
Matrix<T> as_row(Vector<T> vector) {
  return vector ? Matrix<T>(vector.data(), 1, vector.size()) : Matrix<T>();
}

template <class T>
Row<T> read_row(Matrix<const T> from, Index row, Index width) {
  return from ? Row<T>(from.row(row), from.row(row) + width) : Row<T>(width, T(0));
}

template <class T>
void write_row(Matrix<T> to, Index row, const Row<T>& values) {
  if (to) std::copy(values.begin(), values.end(), to.row(row));
}

/// to += a row of `from`
template <class T>
void add_from(Row<T>& to, Matrix<const T> from, Index row) {
  for (Index j = 0; j < from.columns(); ++j) to[j] += from(row, j);
}

/// A row of `to` += values
template <class T>
void add_to(Matrix<T> to, Index row, const T* values) {
  for (Index j = 0; j < to.columns(); ++j) to(row, j) += values[j];
}

/// y += x @ w
template <class T>
void add_product(T* y, const T* x, Matrix<const T> w) {
  for (Index k = 0; k < w.rows(); ++k) {
    for (Index j = 0; j < w.columns(); ++j) y[j] += x[k] * w(k, j);
  }
}

/// y += x @ transpose(w)
template <class T>
void add_transposed_product(T* y, const T* x, Matrix<const T> w) {
  for (Index k = 0; k < w.rows(); ++k) {
    T sum(0);
    for (Index j = 0; j < w.columns(); ++j) sum += x[j] * w(k, j);
    y[k] += sum;
  }
}

/// w += transpose(x) @ y
template <class T>
void add_outer_product(Matrix<T> w, const T* x, const T* y) {
  for (Index k = 0; k < w.rows(); ++k) {
    for (Index j = 0; j < w.columns(); ++j) w(k, j) += x[k] * y[j];
  }
}

/// Backward passes only add, so gradients that are to be overwritten start from zero.
template <class... Views>
void clear_unless(bool accumulate, const Views&... gradients) {
  if (!accumulate) (std::fill_n(gradients.data(), gradients.size(), 0), ...);
}

/// The input row that a sequence reads at `step`.
inline Index row_at(Offsets offsets, Index sequence, Index step, bool reverse) {
  return reverse ? offsets[sequence + 1] - 1 - step : offsets[sequence] + step;
}

/// One row of input @ input_weight + bias, for Gru and Lstm.
template <class Layer, class T = typename Layer::Scalar>
Row<T> projected_input(const Layer& layer, Index row, Index width) {
  Row<T> a = read_row(as_row(layer.bias), 0, width);
  if (layer.input_weight) {
    add_product(a.data(), layer.input.row(row), layer.input_weight);
  } else {
    add_from(a, layer.input, row);
  }
  return a;
}

/// The backward of projected_input(), given the gradient `da` of its result.
template <class Layer, class T>
void add_input_gradients(const Layer& layer, const typename Layer::Gradients& grad, Index row,
                         const Row<T>& da) {
  add_to(as_row(grad.bias), 0, da.data());
  if (!layer.input_weight) return add_to(grad.input, row, da.data());
  if (grad.input) add_transposed_product(grad.input.row(row), da.data(), layer.input_weight);
  add_outer_product(grad.input_weight, layer.input.row(row), da.data());
}

}  // namespace seqparity::reference
