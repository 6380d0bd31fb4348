#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "core/view.h"

namespace seqparity::selftest::attention {

/// A small matrix that owns its elements. Every operation rounds to T, and sums run from the first term.
template <class T>
struct Block {
  Index rows = 0;
  Index columns = 0;
  std::vector<T> values;

  Block() = default;
  Block(Index height, Index width, T value = 0)
      : rows(height), columns(width), values(height * width, value) {}

  T* row(Index i) { return values.data() + i * columns; }
  const T* row(Index i) const { return values.data() + i * columns; }
  T& operator()(Index i, Index j) { return row(i)[j]; }
  T operator()(Index i, Index j) const { return row(i)[j]; }

  Block cut(Index top, Index height, Index left, Index width) const {
    Block part(height, width);
    for (Index i = 0; i < height; ++i) std::copy_n(row(top + i) + left, width, part.row(i));
    return part;
  }
  Block cut(Index top, Index height = 1) const { return cut(top, height, 0, columns); }

  void add(Index top, Index left, const Block& part) {
    for (Index i = 0; i < part.rows; ++i) {
      for (Index j = 0; j < part.columns; ++j) (*this)(top + i, left + j) += part(i, j);
    }
  }
};

/// Elementwise. A single row or column of `b` is repeated.
template <class T, class Operation>
[[gnu::noinline]] Block<T> combined(Block<T> a, const Block<T>& b, Operation operation) {
  for (Index i = 0; i < a.rows; ++i) {
    T* left = a.row(i);
    const T* right = b.row(b.rows == 1 ? 0 : i);
    if (b.columns == 1) {
      std::transform(left, left + a.columns, left, [&, y = *right](T x) { return operation(x, y); });
    } else {
      std::transform(left, left + a.columns, right, left, operation);
    }
  }
  return a;
}

template <class T>
Block<T> operator+(Block<T> a, const Block<T>& b) {
  return combined(std::move(a), b, std::plus<T>());
}

template <class T>
Block<T> operator-(Block<T> a, const Block<T>& b) {
  return combined(std::move(a), b, std::minus<T>());
}

template <class T>
Block<T> operator*(Block<T> a, const Block<T>& b) {
  return combined(std::move(a), b, std::multiplies<T>());
}

template <class T, class Function>
Block<T> mapped(Block<T> a, Function function) {
  for (T& value : a.values) value = function(value);
  return a;
}

template <class T>
[[gnu::noinline]] Block<T> operator*(Block<T> a, T factor) {
  return mapped(std::move(a), [factor](T x) { return x * factor; });
}

template <class T>
[[gnu::noinline]] Block<T> transposed(const Block<T>& a) {
  Block<T> result(a.columns, a.rows);
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.columns; ++j) result(j, i) = a(i, j);
  }
  return result;
}

/// a @ b
template <class T>
[[gnu::noinline]] Block<T> product(const Block<T>& a, const Block<T>& b) {
  Block<T> result(a.rows, b.columns);
  for (Index i = 0; i < a.rows; ++i) {
    T* sums = result.row(i);
    for (Index k = 0; k < a.columns; ++k) {
      const T factor = a(i, k);
      const T* terms = b.row(k);
      for (Index j = 0; j < b.columns; ++j) sums[j] += factor * terms[j];
    }
  }
  return result;
}

/// One column.
template <class T>
[[gnu::noinline]] Block<T> row_sums(const Block<T>& a) {
  Block<T> sums(a.rows, 1);
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.columns; ++j) sums(i, 0) += a(i, j);
  }
  return sums;
}

/// One row.
template <class T>
Block<T> column_sums(const Block<T>& a) {
  return product(Block<T>(1, a.rows, 1), a);
}

/// Consecutive steps of one state's inputs, or their gradients. Each block has a row a step.
template <class T>
struct Steps {
  std::vector<Block<T>> queries;  ///< One for each query head that reads the state.
  Block<T> key, value;
  Block<T> decay;  ///< One column, or one for each of the key's. Zeros if the call has none.
  Block<T> beta;   ///< No columns if the call has none.

  Index count() const { return key.rows; }
  bool has_beta() const { return beta.columns > 0; }
  /// Sums terms of the decay's gradient, which come one for each of the key's columns, to the decay's shape.
  Block<T> per_decay(const Block<T>& terms) const { return decay.columns == 1 ? row_sums(terms) : terms; }

  Steps zeros() const {
    const Block<T> like_key(count(), key.columns);
    return {std::vector(queries.size(), like_key), like_key, Block<T>(count(), value.columns),
            Block<T>(count(), decay.columns), Block<T>(count(), beta.columns)};
  }
};

}  // namespace seqparity::selftest::attention
