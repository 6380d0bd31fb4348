#pragma once

#include <vector>

#include "selftest/kernels/engine/style.h"

// Every sum and matrix product of the engine, in the order that a Style asks for. T is float or double.

namespace seqparity::selftest {

/// A matrix that owns its elements, which start as zeros.
template <class T>
class Table {
 public:
  Table() = default;
  Table(Index rows, Index columns) : values_(rows * columns), rows_(rows), columns_(columns) {}

  T* row(Index i) { return values_.data() + i * columns_; }
  const T* row(Index i) const { return values_.data() + i * columns_; }
  Matrix<const T> view() const { return {values_.data(), rows_, columns_}; }

 private:
  std::vector<T> values_;
  Index rows_ = 0;
  Index columns_ = 0;
};

/// The right operand of many products, packed once.
template <class T>
class Packed {
 public:
  Packed(Matrix<const T> matrix, bool transposed, bool tf32);

  /// y += x @ this
  void add_product(const Style& style, T* y, const T* x) const;

 private:
  Table<T> values_;
  bool tf32_;
};

/// total += the sum of the rows. An absent total is left alone.
template <class T>
void add_rows(const Style& style, Vector<T> total, Matrix<const T> rows);

/// weight += transpose(x) @ (as many columns of y as it has, from `first` on). An absent weight is left
/// alone.
template <class T>
void add_weight_gradient(const Style& style, Matrix<T> weight, Matrix<const T> x, Matrix<const T> y,
                         Index first = 0);

}  // namespace seqparity::selftest
