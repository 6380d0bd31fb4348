#pragma once

#include <algorithm>
#include <cmath>

#include "core/activation.h"
#include "layers/attributes.h"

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

/// Any activation without parameters but the two softmaxes, which are not elementwise. The comparisons let
/// NaN through.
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
    case Activation::softplus:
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
    case Activation::softplus:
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

/// The same with ONNX's functions that have parameters.
template <class T>
T activate(const ActivationFunction& function, const T& x) {
  using std::exp, std::tanh;
  switch (function.kind) {
    case Activation::affine:
      return T(function.alpha) * x + T(function.beta);
    case Activation::leaky_relu:
      return x < T(0) ? T(function.alpha) * x : x;
    case Activation::thresholded_relu:
      return x < T(function.alpha) ? T(0) : x;
    case Activation::scaled_tanh:
      return T(function.alpha) * tanh(T(function.beta) * x);
    case Activation::hard_sigmoid: {
      const T line = T(function.alpha) * x + T(function.beta);
      return line < T(0) ? T(0) : line > T(1) ? T(1) : line;
    }
    case Activation::elu:
      return x < T(0) ? T(function.alpha) * (exp(x) - T(1)) : x;
    default:
      return activate(function.kind, x);
  }
}

template <class T>
T slope(const ActivationFunction& function, const T& x, const T& y) {
  using std::tanh;
  switch (function.kind) {
    case Activation::affine:
      return T(function.alpha);
    case Activation::leaky_relu:
      return x > T(0) ? T(1) : T(function.alpha);
    case Activation::thresholded_relu:
      return x < T(function.alpha) ? T(0) : T(1);
    case Activation::scaled_tanh:
      return T(function.alpha) * T(function.beta) * slope(Activation::tanh, T(tanh(T(function.beta) * x)));
    case Activation::hard_sigmoid:
      return y > T(0) && y < T(1) ? T(function.alpha) : T(0);
    case Activation::elu:
      return x > T(0) ? T(1) : y + T(function.alpha);
    default:
      return slope(function.kind, x, y);
  }
}

template <class T>
void softmax(const T* x, Index size, T* y) {
  using std::exp;
  const T top = *std::max_element(x, x + size);
  T total(0);
  for (Index j = 0; j < size; ++j) total += y[j] = exp(x[j] - top);
  for (Index j = 0; j < size; ++j) y[j] /= total;
}

template <class T>
void softmax_backward(const T* y, const T* dy, Index size, T* dx) {
  T mean(0);
  for (Index j = 0; j < size; ++j) mean += y[j] * dy[j];
  for (Index j = 0; j < size; ++j) dx[j] = y[j] * (dy[j] - mean);
}

}  // namespace seqparity::reference
