#pragma once

#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/timetable.h"
#include "optimized/cpu/workspace.h"

namespace seqparity::optimized {

/// weight += transpose(left) @ right and bias += the rows of right, over all rows of a batch.
template <class T>
struct BatchSum {
  Index rows = 0;
  RowSource<T> left;
  Grid<const T> right;
  Index columns = 0;  ///< Of `right`.
  Matrix<T> weight;   ///< Optional.
  T* bias = nullptr;  ///< Optional.
};

/// All that differs between the two CPU backends: which rows go together, and how they are multiplied.
template <class T>
class Engine {
 public:
  virtual ~Engine() = default;

  /// With fewer rows a step than this, threads do better to share columns than to have groups of their own.
  virtual Index least_group_rows(Index weight_bytes) const = 0;
  virtual void plan(Offsets offsets, Index groups, Index width, Timetable& timetable) const = 0;
  /// Makes a factor ready for multiply(), until the workspace ends. Throws Error if it cannot.
  virtual Factor<T> prepare(Factor<T> factor, Workspace& workspace, int threads) const = 0;
  /// On the calling thread alone.
  virtual void multiply(const Product<T>& product) const = 0;
  virtual void add(const BatchSum<T>& sum, Workspace& workspace, int threads) const = 0;
};

/// Where the rows of a call's tensors lie. By default, as the public structs have them.
struct RowLayout {
  /// For each row, counted sequence by sequence, its place in every tensor that is indexed by row.
  const Index* places = nullptr;
  /// If not 0, the distance between the rows of `hidden`, and between those of its gradient.
  Index hidden_stride = 0;

  Index place(Index row) const { return places != nullptr ? places[row] : row; }

  template <class T>
  Grid<T> hidden(Matrix<T> matrix) const {
    return {matrix.data(), hidden_stride != 0 ? hidden_stride : matrix.columns()};
  }
};

/// How one pass of a recurrent layer runs.
template <class T>
struct Execution {
  const Engine<T>& engine;
  int threads = 1;
  RowLayout layout;
};

/// For x @ weight.
template <class T>
Factor<T> forward_factor(Matrix<const T> weight) {
  return {.weight = weight, .chain = weight.rows()};
}

/// For gradient @ transpose(weight), with a chain for each gate's block of `width` columns.
template <class T>
Factor<T> backward_factor(Matrix<const T> weight, Index width) {
  return {.weight = weight, .transposed = true, .chain = width};
}

}  // namespace seqparity::optimized
