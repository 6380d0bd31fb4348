#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "cases/tensor.h"

namespace seqparity::oracle {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The unit roundoff of the judge's own arithmetic.
inline constexpr double kOwn = 0x1p-53;

/// The values that a correct kernel may hold. A NaN midpoint means that it must hold NaN, and an infinite one
/// that it must hold that infinity. An infinite radius means that nothing is known.
struct Ball {
  double mid = 0;
  double rad = 0;

  double mag() const { return std::abs(mid) + rad; }
  double low() const { return mid - rad; }
  double high() const { return mid + rad; }
  bool finite() const { return mag() < kInfinity; }

  /// Exactly [low, high] but for the judge's rounding, which it covers.
  static Ball between(double low, double high) {
    return {(low + high) / 2, (high - low) / 2 + 2 * kOwn * std::max(std::abs(low), std::abs(high))};
  }
};

inline constexpr Ball kUnknown{0, kInfinity};
inline constexpr Ball kMustBeNan{std::numeric_limits<double>::quiet_NaN(), 0};

/// A polynomial in balls, evaluated exactly. Rules::rounded() then charges for the kernel's rounding.
struct Formula : Ball {
  double big;   ///< The sum of its monomials' sizes when it is multiplied out.
  double amp;   ///< The most that later factors can magnify an underflow.
  double peak;  ///< The most that an intermediate can reach, whichever factors are taken first.

  Formula(Ball ball) : Formula(ball, ball.mag()) {}
  Formula(Ball ball, double monomials) : Formula(ball, monomials, std::max(monomials, 1.0)) {}
  Formula(Ball ball, double monomials, double magnification)
      : Formula(ball, monomials, magnification, magnification) {}
  Formula(Ball ball, double monomials, double magnification, double intermediate)
      : Ball(ball), big(monomials), amp(magnification), peak(std::max(monomials, intermediate)) {}
};

inline Formula operator+(const Formula& a, const Formula& b) {
  return {{a.mid + b.mid, a.rad + b.rad}, a.big + b.big, std::max(a.amp, b.amp), std::max(a.peak, b.peak)};
}

inline Formula operator-(const Formula& a, const Formula& b) {
  return {{a.mid - b.mid, a.rad + b.rad}, a.big + b.big, std::max(a.amp, b.amp), std::max(a.peak, b.peak)};
}

inline Formula operator*(const Formula& a, const Formula& b) {
  return {{a.mid * b.mid, std::abs(a.mid) * b.rad + a.rad * b.mag()},
          a.big * b.big,
          a.amp * b.amp,
          a.peak * b.peak};
}

inline Formula one_minus(const Ball& a) { return Ball{1, 0} - a; }

/// Tensor::get(), with the common types inline: the judge reads every element several times.
inline double element(const Tensor& tensor, Index at) {
  if (tensor.dtype() == DType::float32) return tensor.data<float>()[at];
  return tensor.dtype() == DType::float64 ? tensor.data<double>()[at] : tensor.get(at);
}

template <class Cell>
class Grid {
 public:
  Grid() = default;
  Grid(Index rows, Index columns) : rows_(rows), columns_(columns), cells_(rows * columns) {}

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Cell* row(Index i) { return cells_.data() + i * columns_; }
  const Cell* row(Index i) const { return cells_.data() + i * columns_; }
  Cell& operator()(Index i, Index j) { return row(i)[j]; }
  const Cell& operator()(Index i, Index j) const { return row(i)[j]; }
  std::vector<Cell>& cells() { return cells_; }
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  Index rows_ = 0;
  Index columns_ = 0;
  std::vector<Cell> cells_;
};

using Balls = Grid<Ball>;

/// Rows of balls that lie elsewhere. With a stride of 0, they are all the same row.
struct BallRows {
  const Ball* first = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride = 0;

  const Ball* row(Index i) const { return first + i * stride; }
};

}  // namespace seqparity::oracle
