#pragma once

#include "reference/rows.h"
#include "selftest/kernels/engine/arithmetic.h"
#include "selftest/kernels/engine/sums.h"

// input @ input_weight + bias and its backward, for Gru and Lstm.

namespace seqparity::selftest {

template <class T>
class Projection {
 public:
  template <class Layer>
  Projection(const Style& style, const Layer& layer, Index width)
      : math_(style),
        input_(layer.input),
        bias_(reference::as_row(layer.bias)),
        weight_(layer.input_weight, false, style.tf32.forward),
        projected_(layer.input_weight),
        width_(width) {}

  /// Sets `sum` to what comes before the recurrent product.
  void begin(T* sum, Index row) const {
    load_row(sum, projected_ ? Matrix<const T>() : input_, row, width_);
    if (!math_.style.bias_last) math_.add_row(sum, bias_, 0);
    if (projected_) weight_.add_product(math_.style, sum, input_.row(row));
  }

  /// Adds what comes after it to `count` columns from `first` on.
  void finish(T* sum, Index first, Index count) const {
    if (math_.style.bias_last) math_.add_row(sum + first, bias_, 0, first, count);
  }

 private:
  Arithmetic<T> math_;
  Matrix<const T> input_;
  Matrix<const T> bias_;
  Packed<T> weight_;
  bool projected_;
  Index width_;
};

/// `gates` holds the gate gradients of every row.
template <class Layer, class T>
void project_backward(const Style& style, const Layer& layer, const typename Layer::Gradients& grad,
                      Matrix<const T> gates) {
  add_rows(style, grad.bias, gates);
  add_weight_gradient(style, grad.input_weight, layer.input, gates);
  if (!grad.input) return;
  const Packed<T> weight(layer.input_weight, true, style.tf32.backward);
  for (Index row = 0; row < gates.rows(); ++row) {
    layer.input_weight ? weight.add_product(style, grad.input.row(row), gates.row(row))
                       : reference::add_to(grad.input, row, gates.row(row));
  }
}

}  // namespace seqparity::selftest
