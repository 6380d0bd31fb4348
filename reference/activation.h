#pragma once

#include <cmath>

#include "core/activation.h"

namespace seqparity::reference {

template <class T>
T sigmoid(const T& x) {
  using std::exp;
  return T(1) / (T(1) + exp(-x));
}

/// 1.7159, to the precision of T.
template <class T>
T stanh_scale() {
  return T(17159) / T(10000);
}

/// Any activation but the two softmaxes, which are not elementwise. The comparisons let NaN through.
template <class T>
T activate(Activation activation, const T& x) {
  using std::abs, std::exp, std::log, std::log1p, std::sqrt, std::tanh;
  switch (activation) {
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::tanh:
      return tanh(x);
    case Activation::relu:
      return x < T(0) ? T(0) : x;
    case Activation::brelu:
      return x < T(0) ? T(0) : x > T(24) ? T(24) : x;
    case Activation::stanh:
      return stanh_scale<T>() * tanh(x * (T(2) / T(3)));
    case Activation::softrelu:
      return (x > T(0) ? x : T(0)) + log1p(exp(-abs(x)));
    case Activation::softsign:
      return x / (T(1) + abs(x));
    case Activation::abs:
      return abs(x);
    case Activation::square:
      return x * x;
    case Activation::exponential:
      return exp(x);
    case Activation::log:
      return log(x);
    case Activation::sqrt:
      return sqrt(x);
    case Activation::reciprocal:
      return T(1) / x;
    default:
      return x;
  }
}

/// The derivative of a recurrent layer's activation, from its value y.
template <class T>
T slope(Activation activation, const T& y) {
  switch (activation) {
    case Activation::sigmoid:
      return y * (T(1) - y);
    case Activation::tanh:
      return T(1) - y * y;
    case Activation::relu:
      return y > T(0) ? T(1) : T(0);
    default:
      return T(1);
  }
}

/// The derivative of any elementwise activation at x, where its value is y.
template <class T>
T slope(Activation activation, const T& x, const T& y) {
  using std::abs;
  switch (activation) {
    case Activation::brelu:
      return x > T(0) && x < T(24) ? T(1) : T(0);
    case Activation::stanh:
      return stanh_scale<T>() * (T(2) / T(3)) * slope(Activation::tanh, T(y / stanh_scale<T>()));
    case Activation::softrelu:
      return sigmoid(x);
    case Activation::softsign:
      return T(1) / (T(1) + abs(x)) / (T(1) + abs(x));
    case Activation::abs:
      return x > T(0) ? T(1) : x < T(0) ? T(-1) : T(0);
    case Activation::square:
      return T(2) * x;
    case Activation::exponential:
      return y;
    case Activation::log:
      return T(1) / x;
    case Activation::sqrt:
      return T(1) / (T(2) * y);
    case Activation::reciprocal:
      return -y * y;
    default:
      return slope(activation, y);
  }
}

}  // namespace seqparity::reference
