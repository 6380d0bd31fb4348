#pragma once

#include <algorithm>
#include <cmath>

#include "reference/activation.h"
#include "selftest/kernels/engine/rounding.h"
#include "selftest/kernels/engine/style.h"

namespace seqparity::selftest {

/// The elementwise operations of the engine, written and rounded as a Style says.
template <class T>
class Arithmetic {
 public:
  explicit Arithmetic(const Style& of) : style(of) {}

  const Style& style;

  T add(T a, T b) const { return result(a + b); }
  T subtract(T a, T b) const { return result(a - b); }
  T multiply(T a, T b) const { return result(a * b); }
  T multiply(T a, T b, T c) const { return multiply(multiply(a, b), c); }
  /// a * b + c
  T multiply_add(T a, T b, T c) const { return style.fma ? std::fma(a, b, c) : add(multiply(a, b), c); }

  /// (1 - u) * a + u * b
  T blend(T u, T a, T b) const {
    switch (style.blend) {
      case Blend::from_first:
        return multiply_add(u, subtract(b, a), a);
      case Blend::from_second:
        return multiply_add(subtract(1, u), subtract(a, b), b);
      case Blend::multiplied_out:
        return multiply_add(u, b, multiply_add(-u, a, a));
      default:
        return multiply_add(subtract(1, u), a, multiply(u, b));
    }
  }

  /// to += `count` values of a row of `from`, which may be absent, from column `first` on.
  void add_row(T* to, Matrix<const T> from, Index row, Index first, Index count) const {
    for (Index j = 0; from && j < count; ++j) to[j] = add(to[j], from(row, first + j));
  }
  void add_row(T* to, Matrix<const T> from, Index row) const { add_row(to, from, row, 0, from.columns()); }

  void store(T* row, Index width) const { round_row(style.stored, row, width); }

  /// y = f(x), for any elementwise activation.
  void activate(Activation activation, const T* x, Index width, T* y) const {
    float (*const own)(float) = activation == Activation::sigmoid ? style.sigmoid
                                : activation == Activation::tanh  ? style.tanh
                                : activation == Activation::relu  ? style.relu
                                                                  : nullptr;
    for (Index j = 0; j < width; ++j) {
      y[j] = result(own != nullptr ? own(static_cast<float>(x[j])) : reference::activate(activation, x[j]));
    }
  }

  /// The derivative at x, where the value is y.
  T slope(Activation activation, T x, T y) const {
    const bool rearranged = style.slope == Slope::rearranged;
    const bool from_argument = style.slope == Slope::from_argument;
    switch (activation) {
      case Activation::sigmoid:
        if (from_argument) return sigmoid_slope(x);
        return rearranged ? multiply_add(-y, y, y) : multiply(y, subtract(1, y));
      case Activation::tanh:
        if (from_argument) return 4 * sigmoid_slope(2 * x);
        return rearranged ? multiply(subtract(1, y), add(1, y)) : multiply_add(-y, y, 1);
      case Activation::relu:
        if (style.defect == Defect::slope_one_at_kink) return x >= 0 ? 1 : 0;
        return (from_argument ? x : y) > 0 ? 1 : 0;
      default:
        return result(reference::slope(activation, x, y));
    }
  }

 private:
  T result(T value) const { return style.eager ? narrow(value) : value; }
  [[gnu::noinline]] T narrow(T value) const { return narrowed(style.stored, static_cast<float>(value)); }

  static T sigmoid_slope(T x) {
    const T e = std::exp(-std::abs(x));
    return e / ((1 + e) * (1 + e));
  }
};

/// An absent matrix reads as zeros.
template <class T>
void load_row(T* to, Matrix<const T> from, Index row, Index width) {
  from ? std::copy_n(from.row(row), width, to) : std::fill_n(to, width, T(0));
}

/// An absent matrix is left alone.
template <class T>
void store_row(Matrix<T> to, Index row, const T* from) {
  if (to) std::copy_n(from, to.columns(), to.row(row));
}

}  // namespace seqparity::selftest
