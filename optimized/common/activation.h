#pragma once

#include "core/activation.h"
#include "optimized/common/elementary.h"
#include "optimized/common/forms.h"

namespace seqparity::common {

/// One of the four activations of the recurrent layers. Any other acts as the identity.
template <class V>
SEQPARITY_FORMULA V activate(Activation activation, V x) {
  if (activation == Activation::sigmoid) return sigmoid(x);
  if (activation == Activation::tanh) return hyperbolic_tangent(x);
  return activation == Activation::relu ? at_least(x, V(0)) : x;
}

/// The derivative of activate(), from its value y.
template <class V>
SEQPARITY_FORMULA V slope(Activation activation, V y) {
  if (activation == Activation::sigmoid) return y * (V(1) - y);
  if (activation == Activation::tanh) return neg_mul_add(y, y, V(1));
  return activation == Activation::relu ? choose(y > V(0), V(1), V(0)) : V(1);
}

/// One of those four, or hard_sigmoid.
template <class V, class T>
SEQPARITY_FORMULA V activate(const ActivationWithParameters<T>& activation, V x) {
  if (activation.kind != Activation::hard_sigmoid) return activate(activation.kind, x);
  return at_most(at_least(mul_add(V(activation.alpha), x, V(activation.beta)), V(0)), V(1));
}

template <class V, class T>
SEQPARITY_FORMULA V slope(const ActivationWithParameters<T>& activation, V y) {
  if (activation.kind != Activation::hard_sigmoid) return slope(activation.kind, y);
  return choose(y > V(0), choose(y < V(1), V(activation.alpha), V(0)), V(0));
}

inline constexpr double kStanhScale = 1.7159;

/// Any activation of seq_concat. The two softmaxes are not elementwise, and act as the identity here.
template <class V>
SEQPARITY_FORMULA V activate_any(Activation activation, V x) {
  switch (activation) {
    case Activation::brelu:
      return at_most(at_least(x, V(0)), V(24));
    case Activation::stanh:
      return constant<V>(kStanhScale) * hyperbolic_tangent(x * constant<V>(2.0 / 3));
    case Activation::softrelu:
      return at_least(x, V(0)) + log_one_plus(exponential(-magnitude(x)));
    case Activation::softsign:
      return x / (V(1) + magnitude(x));
    case Activation::abs:
      return magnitude(x);
    case Activation::square:
      return x * x;
    case Activation::exponential:
      return exponential(x);
    case Activation::log:
      return logarithm(x);
    case Activation::sqrt:
      return square_root(x);
    case Activation::reciprocal:
      return V(1) / x;
    default:
      return activate(activation, x);
  }
}

/// Whether slope_any() reads the activation's argument. Otherwise it reads its value, or for the identity
/// nothing.
SEQPARITY_FORMULA bool slope_reads_argument(Activation activation) {
  return activation == Activation::brelu || activation == Activation::softrelu ||
         activation == Activation::softsign || activation == Activation::abs ||
         activation == Activation::square || activation == Activation::log;
}

/// The derivative of activate_any(). `v` is its argument or its value, as slope_reads_argument() says.
template <class V>
SEQPARITY_FORMULA V slope_any(Activation activation, V v) {
  switch (activation) {
    case Activation::brelu:
      return choose(v > V(0), choose(v < V(24), V(1), V(0)), V(0));
    case Activation::stanh:
      return constant<V>(kStanhScale * 2 / 3) * slope(Activation::tanh, v / constant<V>(kStanhScale));
    case Activation::softrelu:
      return sigmoid(v);
    case Activation::softsign:
      return V(1) / (V(1) + magnitude(v)) / (V(1) + magnitude(v));
    case Activation::abs:
      return choose(v > V(0), V(1), choose(v < V(0), V(-1), V(0)));
    case Activation::square:
      return v + v;
    case Activation::exponential:
      return v;
    case Activation::log:
      return V(1) / v;
    case Activation::sqrt:
      return V(1) / (v + v);
    case Activation::reciprocal:
      return -(v * v);
    default:
      return slope(activation, v);
  }
}

}  // namespace seqparity::common
