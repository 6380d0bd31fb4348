#pragma once

#include "reference/outer_product.h"
#include "selftest/kernels/engine/sums.h"

namespace seqparity::selftest {

/// There is only one way to multiply two numbers.
template <class T>
void outer_product_forward(const Style& /*style*/, const OuterProduct<T>& layer, Saved* saved) {
  reference::outer_product_forward(layer, saved, {});
}

template <class T>
void outer_product_backward(const Style& style, const OuterProduct<T>& layer, const Saved& /*saved*/,
                            const OuterProductGradients<T>& grad) {
  reference::clear_unless(grad.accumulate, grad.left, grad.right);
  const bool tf32 = style.tf32.backward;
  for (Index b = 0; b < grad.output.rows(); ++b) {
    const Matrix<const T> upstream(grad.output.row(b), layer.left.columns(), layer.right.columns());
    if (grad.left) Packed<T>(upstream, true, tf32).add_product(style, grad.left.row(b), layer.right.row(b));
    if (grad.right) Packed<T>(upstream, false, tf32).add_product(style, grad.right.row(b), layer.left.row(b));
  }
}

}  // namespace seqparity::selftest
