#pragma once

#include "optimized/common/activation.h"

// One element of one GRU step, between the matrix products. `a` is input + bias, and `sum` a finished
// product.

namespace seqparity::common {

/// u or r.
template <class V, class A>
SEQPARITY_FORMULA V gru_gate(const GruForm<A>& form, V a, V sum) {
  return activate(form.gate, a + sum);
}

/// c. With linear_before_reset, `sum` includes the state bias.
template <class V, class A>
SEQPARITY_FORMULA V gru_candidate(const GruForm<A>& form, V a, V r, V sum) {
  return activate(form.candidate, form.linear_before_reset ? mul_add(r, sum, a) : a + sum);
}

/// h
template <class V, class A>
SEQPARITY_FORMULA V gru_blend(const GruForm<A>& form, V u, V c, V previous) {
  return form.origin_mode ? mul_add(V(1) - u, c, u * previous) : mul_add(u, c, (V(1) - u) * previous);
}

template <class V>
struct GruBlendGradients {
  V u, c;      ///< Before their activations.
  V previous;  ///< The direct share only.
};

template <class V, class A>
SEQPARITY_FORMULA GruBlendGradients<V> gru_blend_backward(const GruForm<A>& form, V u, V c, V previous,
                                                          V dh) {
  const V keep = form.origin_mode ? u : V(1) - u;
  const V take = form.origin_mode ? V(1) - u : u;
  const V difference = form.origin_mode ? previous - c : c - previous;
  return {dh * difference * slope(form.gate, u), dh * take * slope(form.candidate, c), dh * keep};
}

/// The gradient of r before its activation, from that of the product r * factor.
template <class V, class A>
SEQPARITY_FORMULA V gru_reset_backward(const GruForm<A>& form, V r, V factor, V d_product) {
  return d_product * factor * slope(form.gate, r);
}

}  // namespace seqparity::common
