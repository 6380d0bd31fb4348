#pragma once

#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/simd/tile.h"

// Copying weights into the panels that the tiles read.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// Copies up to a panel's width of each row, and fills up with zeros.
template <class T>
void pack_panel(Grid<const T> from, Index rows, Index columns, T* panel) {
  for (Index k = 0; k < rows; ++k, panel += kPanel<T>) {
    for (Index j = 0; j < kPanel<T>; j += kLanes<T>) {
      const Index count = columns - j;
      store(count >= kLanes<T> ? load(from.row(k) + j)
            : count > 0        ? load_first(from.row(k) + j, count)
                               : Pack<T>(0),
            panel + j);
    }
  }
}

template <class T>
void transpose(Grid<const T> from, Index rows, Index columns, Grid<T> to) {
  const Index whole_rows = rows - rows % kLanes<T>;
  const Index whole_columns = columns - columns % kColumnsAtOnce<T>;
  for (Index i = 0; i < whole_rows; i += kLanes<T>) {
    for (Index j = 0; j < whole_columns; j += kColumnsAtOnce<T>) {
      Pack<T> loaded[kColumnsAtOnce<T>];
      load_columns<T>({from.row(i) + j, from.stride}, loaded);
      for (Index k = 0; k < kColumnsAtOnce<T>; ++k) store(loaded[k], to.row(j + k) + i);
    }
  }
  for (Index i = whole_columns < columns ? 0 : whole_rows; i < rows; ++i) {
    for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j) to.row(j)[i] = from.row(i)[j];
  }
}

/// The panel of some columns of a factor.
template <class T>
void pack_columns(const Factor<T>& factor, Range columns, T* panel) {
  const Matrix<const T> weight = factor.weight;
  const Index depth = factor.depth();
  const bool stored_transposed = !factor.stored_blocks.empty();
  if (!factor.transposed && !stored_transposed) {
    return pack_panel(grid_of(weight).from_column(columns.begin), depth, columns.size(), panel);
  }
  if (columns.size() < kPanel<T>) std::fill_n(panel, depth * kPanel<T>, T(0));
  if (!stored_transposed) {
    return transpose<T>({weight.row(columns.begin), depth}, columns.size(), depth, {panel, kPanel<T>});
  }

  const Index width = weight.columns() / std::ssize(factor.stored_blocks);
  for (Index block = 0; block < std::ssize(factor.stored_blocks); ++block) {
    const Grid<const T> stored = {weight.data() + factor.stored_blocks[block] * width * weight.rows(),
                                  weight.rows()};
    const Range common = {std::max(columns.begin, block * width), std::min(columns.end, (block + 1) * width)};
    if (factor.transposed) {
      pack_panel(stored.from_column(columns.begin), width, columns.size(), panel + block * width * kPanel<T>);
    } else if (common.size() > 0) {
      transpose<T>({stored.row(common.begin - block * width), stored.stride}, common.size(), depth,
                   {panel + common.begin - columns.begin, kPanel<T>});
    }
  }
}

template <class T>
void pack(const Factor<T>& factor, Range panels, T* packed) {
  for (Index first = panels.begin * kPanel<T>; first < panels.end * kPanel<T>; first += kPanel<T>) {
    pack_columns(factor, {first, std::min(first + kPanel<T>, factor.columns())},
                 packed + first * factor.depth());
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
