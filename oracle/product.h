#pragma once

#include <cstdint>
#include <vector>

#include "oracle/rules.h"

// Matrix products of balls, as a few BLAS products in double.

namespace seqparity::oracle {

/// A matrix of balls, laid out for BLAS. Prepare a weight once and use it at every step.
class Operand {
 public:
  Operand(const Rules& rules, const BallRows& values);
  Operand(const Rules& rules, const Balls& values)
      : Operand(rules, {values.row(0), values.rows(), values.columns(), values.columns()}) {}

 private:
  friend class Product;

  struct Line {
    Index live = 0;     ///< Elements that are not zero.
    bool open = false;  ///< Whether one is unknown or NaN. Such elements go to BLAS as zeros.
  };

  std::vector<Line> rows_, columns_;
  std::vector<double> mid_, rad_, mag_, rad_squared_, mag_squared_;
  std::vector<Index> nans_;  ///< Flat positions.
  bool exact_ = true;
};

enum class Transposed { neither, left, right };

/// One matrix product, which may arrive in slices of its inner dimension.
class Product {
 public:
  Product(const Rules& rules, Index rows, Index columns);
  Product(const Rules& rules, const Operand& left, const Operand& right,
          Transposed transposed = Transposed::neither);

  void add(const Operand& left, const Operand& right, Transposed transposed);
  /// Makes element (i, j) a part of `sum`.
  void add_to(Sum& sum, Index i, Index j) const;

 private:
  void spread_nans(const Operand& left, const Operand& right);

  const Rules& rules_;
  std::vector<Operand::Line> rows_, columns_;
  std::vector<double> mid_, rad_, mag_, rad_squared_, mag_squared_;
  std::vector<std::uint8_t> must_be_nan_;
  double flushed_ = 0;
};

}  // namespace seqparity::oracle
