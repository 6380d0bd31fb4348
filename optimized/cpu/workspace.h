#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "optimized/cpu/grid.h"

namespace seqparity::optimized {

/// Memory that starts on a cache line and only ever grows.
class Block {
 public:
  /// Room for `count` elements, never null. What it held is lost if it has to grow.
  template <class T>
  T* reserve(Index count) {
    return static_cast<T*>(reserve_bytes(count * sizeof(T)));
  }

 private:
  struct Free {
    std::size_t alignment;
    void operator()(void* memory) const;
  };

  void* reserve_bytes(std::size_t bytes);

  std::unique_ptr<void, Free> memory_;
  std::size_t bytes_ = 0;
};

/// An odd number of whole lines, which spreads the rows over all sets of a cache.
template <class T>
Index scratch_stride(Index columns) {
  return (divide_up(columns, kLine<T>) | 1) * kLine<T>;
}

/// Several grids of one size, such as one for each thread. Their rows are whole cache lines.
template <class T>
struct Sheets {
  T* data = nullptr;
  Index rows = 0;
  Index stride = 0;

  Grid<T> operator[](Index sheet) const { return {data + sheet * rows * stride, stride}; }
};

/// The scratch memory of one layer call. It belongs to the calling thread, and the next call gets the same
/// blocks in the same order, so that a repeated call allocates nothing. Contents start undefined.
class Workspace {
 public:
  /// Only one may be in use on a thread at a time.
  Workspace();

  template <class T>
  T* take(Index count) {
    return next_block().reserve<T>(count);
  }

  template <class T>
  Sheets<T> sheets(Index count, Index rows, Index columns) {
    const Index stride = scratch_stride<T>(columns);
    return {take<T>(count * rows * stride), rows, stride};
  }

  template <class T>
  const T* or_zeros(Vector<const T> vector, Index size) {
    if (vector) return vector.data();
    T* zeros = take<T>(size);
    std::fill_n(zeros, size, T(0));
    return zeros;
  }

  template <class T>
  Grid<const T> or_zeros(Matrix<const T> matrix, Index columns) {
    return matrix ? grid_of(matrix) : Grid<const T>{or_zeros(Vector<const T>(), columns), 0};
  }

 private:
  Block& next_block();

  std::vector<Block>& blocks_;
  std::size_t used_ = 0;
};

}  // namespace seqparity::optimized
