#pragma once

#include <algorithm>
#include <cstdint>

#include "core/view.h"

// How the kernels address memory.

namespace seqparity::optimized {

inline constexpr Index kLineBytes = 64;

/// Elements in a cache line. No vector is longer.
template <class T>
inline constexpr Index kLine = kLineBytes / sizeof(T);

constexpr Index divide_up(Index value, Index unit) { return (value + unit - 1) / unit; }
constexpr Index round_up(Index value, Index unit) { return divide_up(value, unit) * unit; }

inline std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

/// From `begin` up to `end`.
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  Range shifted(Index by) const { return {begin + by, end + by}; }
};

/// Share `index` of `shares` nearly equal shares of [0, size), cut at multiples of `unit`.
inline Range share_of(Index size, Index unit, Index index, Index shares) {
  const Index units = divide_up(size, unit);
  return {std::min(size, units * index / shares * unit), std::min(size, units * (index + 1) / shares * unit)};
}

/// Rows at a fixed distance. With a stride of 0, all are the same row.
template <class T>
struct Grid {
  T* data = nullptr;
  Index stride = 0;

  explicit operator bool() const { return data != nullptr; }
  T* row(Index i) const { return data + i * stride; }
  /// An absent grid stays absent.
  Grid from_column(Index column) const { return data ? Grid{data + column, stride} : Grid{}; }
  operator Grid<const T>() const { return {data, stride}; }
};

template <class T>
Grid<T> grid_of(Matrix<T> matrix) {
  return {matrix.data(), matrix.columns()};
}

/// Rows that are either on a grid or listed one by one.
template <class T>
struct RowSource {
  Grid<const T> grid;
  const T* const* list = nullptr;

  const T* row(Index i) const { return list ? list[i] : grid.row(i); }
};

}  // namespace seqparity::optimized
