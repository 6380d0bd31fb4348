#include "oracle/product.h"

#include <cblas.h>

#include <climits>

#include "core/error.h"

namespace seqparity::oracle {

Operand::Operand(const Rules& rules, const BallRows& values)
    : rows_(values.rows),
      columns_(values.columns),
      mid_(values.rows * values.columns),
      rad_(mid_.size()),
      mag_(mid_.size()) {
  const Index columns = values.columns;
  for (Index i = 0; i < values.rows; ++i) {
    const Ball* row = values.row(i);
    for (Index j = 0; j < columns; ++j) {
      // Sparse weights are nearly all exact zeros.
      if (row[j].mid == 0 && row[j].rad == 0) continue;
      const Index at = i * columns + j;
      Ball value = rules.as_operand(row[j]);
      if (!value.finite()) {
        rows_[i].open = columns_[j].open = true;
        if (std::isnan(value.mid)) nans_.push_back(at);
        continue;
      }
      if (rules.faint(value)) {
        value.rad *= 3;
      } else {
        ++rows_[i].live;
        ++columns_[j].live;
      }
      mid_[at] = value.mid;
      rad_[at] = value.rad;
      mag_[at] = value.mag();
      exact_ = exact_ && value.rad == 0;
    }
  }
  if (!rules.likely()) return;
  const auto squares = [](std::vector<double> sizes) {
    for (double& size : sizes) size *= size;
    return sizes;
  };
  mag_squared_ = squares(mag_);
  if (!exact_) rad_squared_ = squares(rad_);
}

Product::Product(const Rules& rules, Index rows, Index columns)
    : rules_(rules),
      rows_(rows),
      columns_(columns),
      mid_(rows * columns),
      rad_(mid_.size()),
      mag_(mid_.size()),
      rad_squared_(rules.likely() ? mid_.size() : 0),
      mag_squared_(rad_squared_.size()) {}

Product::Product(const Rules& rules, const Operand& left, const Operand& right, Transposed transposed)
    : Product(rules, std::ssize(transposed == Transposed::left ? left.columns_ : left.rows_),
              std::ssize(transposed == Transposed::right ? right.rows_ : right.columns_)) {
  add(left, right, transposed);
}

void Product::add(const Operand& left, const Operand& right, Transposed transposed) {
  const bool flip_left = transposed == Transposed::left;
  const bool flip_right = transposed == Transposed::right;
  const Index inner = std::ssize(flip_left ? left.rows_ : left.columns_);
  if (mid_.empty() || inner == 0) return;
  if (std::max({inner, std::ssize(rows_), std::ssize(columns_)}) > INT_MAX) {
    throw Error("a matrix with more than 2^31 rows or columns is too large to judge");
  }

  const auto merge = [](std::vector<Operand::Line>& into, const std::vector<Operand::Line>& lines) {
    for (std::size_t i = 0; i < into.size(); ++i) {
      into[i].live += lines[i].live;
      into[i].open = into[i].open || lines[i].open;
    }
  };
  // The judge flushes its own underflows, which only in float64 can be as large as the kernel's values.
  if (rules_.contract().storage == DType::float64 && !(left.exact_ && right.exact_))
    flushed_ += static_cast<double>(inner) * rules_.tiny();
  merge(rows_, flip_left ? left.columns_ : left.rows_);
  merge(columns_, flip_right ? right.rows_ : right.columns_);

  const auto multiply = [&](const std::vector<double>& a, const std::vector<double>& b,
                            std::vector<double>& into) {
    const auto size = [](const auto& lines) { return static_cast<int>(lines.size()); };
    cblas_dgemm(CblasRowMajor, flip_left ? CblasTrans : CblasNoTrans, flip_right ? CblasTrans : CblasNoTrans,
                size(rows_), size(columns_), static_cast<int>(inner), 1, a.data(), size(left.columns_),
                b.data(), size(right.columns_), 1, into.data(), size(columns_));
  };
  multiply(left.mid_, right.mid_, mid_);
  multiply(left.mag_, right.mag_, mag_);
  if (!left.exact_) multiply(left.rad_, right.mag_, rad_);
  if (!right.exact_) multiply(left.mag_, right.rad_, rad_);
  if (rules_.likely()) {
    multiply(left.mag_squared_, right.mag_squared_, mag_squared_);
    if (!left.exact_) multiply(left.rad_squared_, right.mag_squared_, rad_squared_);
    if (!right.exact_) multiply(left.mag_squared_, right.rad_squared_, rad_squared_);
  }
  if (rules_.demands_nan() && transposed == Transposed::neither) spread_nans(left, right);
}

// A kernel may skip a zero factor, so a NaN is only demanded where its partner is surely not zero.
void Product::spread_nans(const Operand& left, const Operand& right) {
  if (left.nans_.empty() && right.nans_.empty()) return;
  must_be_nan_.resize(mid_.size());
  const Index inner = std::ssize(left.columns_);
  const Index width = std::ssize(columns_);
  const auto not_zero = [](const Operand& operand, Index at) {
    return std::abs(operand.mid_[at]) > operand.rad_[at];
  };
  for (const Index at : left.nans_) {
    for (Index j = 0; j < width; ++j) {
      if (not_zero(right, at % inner * width + j)) must_be_nan_[at / inner * width + j] = 1;
    }
  }
  for (const Index at : right.nans_) {
    for (Index i = 0; i < std::ssize(rows_); ++i) {
      if (not_zero(left, i * inner + at / width)) must_be_nan_[i * width + at % width] = 1;
    }
  }
}

void Product::add_to(Sum& sum, Index i, Index j) const {
  const Index at = i * std::ssize(columns_) + j;
  if (rows_[i].open || columns_[j].open) {
    return rules_.add(sum, !must_be_nan_.empty() && must_be_nan_[at] != 0 ? kMustBeNan : kUnknown);
  }
  double rad = rad_[at];
  if (rules_.likely()) {
    // Below this, squares underflow.
    constexpr double kLeastSquare = 0x1p-900;
    rad = std::fmin(rad, kLikelyWidth * std::sqrt(2 * rad_squared_[at] + kLeastSquare));
    sum.squares += mag_squared_[at] + kLeastSquare;
  }
  sum.rad += rad + flushed_;
  const Index live = std::min(rows_[i].live, columns_[j].live);
  if (live == 0) return;
  sum.mid += mid_[at];
  sum.mag += mag_[at];
  sum.parts += std::abs(mid_[at]) + rad;
  sum.count += static_cast<double>(live);
  sum.pieces += 1;
  sum.products = true;
}

}  // namespace seqparity::oracle
