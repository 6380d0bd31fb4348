#pragma once

#include "core/options.h"
#include "core/outer_product.h"
#include "core/saved.h"
#include "reference/rows.h"

namespace seqparity::reference {

template <class T>
void outer_product_forward(const OuterProduct<T>& layer, Saved* /*saved*/, const Options& /*options*/) {
  const Index width = layer.right.columns();
  for (Index b = 0; b < layer.left.rows(); ++b) {
    for (Index i = 0; i < layer.left.columns(); ++i) {
      for (Index j = 0; j < width; ++j) layer.output(b, i * width + j) = layer.left(b, i) * layer.right(b, j);
    }
  }
}

template <class T>
void outer_product_backward(const OuterProduct<T>& layer, const Saved& /*saved*/,
                            const OuterProductGradients<T>& grad, const Options& /*options*/) {
  clear_unless(grad.accumulate, grad.left, grad.right);
  for (Index b = 0; b < grad.output.rows(); ++b) {
    const Matrix<const T> upstream(grad.output.row(b), layer.left.columns(), layer.right.columns());
    if (grad.left) add_transposed_product(grad.left.row(b), layer.right.row(b), upstream);
    if (grad.right) add_product(grad.right.row(b), layer.left.row(b), upstream);
  }
}

}  // namespace seqparity::reference
