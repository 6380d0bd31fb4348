#pragma once

#include "optimized/common/order.h"
#include "optimized/cpu/simd/packing.h"
#include "optimized/cpu/simd/row.h"

// Weight gradients: products whose depth is one chunk of the batch's rows.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// The left operand is packed in strips of kTileRows columns. A whole copy of 8 may run into the padding.
inline constexpr Index kStripCopy = 8;
inline constexpr Index kStripSize = common::kChunkRows * kTileRows + 16;

template <class T>
Index chunk_scratch(Index left_columns) {
  return common::kChunkRows * kPanel<T> + divide_up(left_columns, kTileRows) * kStripSize;
}

template <class T>
void pack_strips(const ChunkSum<T>& sum, T* strips) {
  const Index columns = sum.left_columns;
  for (Index k = 0; k < sum.rows.size(); ++k) {
    const T* from = sum.left.row(sum.rows.begin + k);
    T* to = strips + k * kTileRows;
    Index j = 0;
    for (; j + kStripCopy <= columns; j += kTileRows, to += kStripSize) {
      std::memcpy(to, from + j, kStripCopy * sizeof(T));
    }
    for (; j < columns; j += kTileRows, to += kStripSize) {
      for (Index i = 0; i < kTileRows; ++i) {
        if (j + i < columns) to[i] = from[j + i];
      }
    }
  }
}

template <class T>
void sum_panel_columns(const T* panel, Index rows, Index columns, T* out, bool add) {
  Pack<T> sums[kPanelPacks];
  for (Pack<T>& sum : sums) sum = Pack<T>(0);
  for (Index k = 0; k < rows; ++k) {
    for (Index j = 0; j < kPanelPacks; ++j) sums[j] = sums[j] + load(panel + k * kPanel<T> + j * kLanes<T>);
  }
  T totals[kPanel<T>];
  for (Index j = 0; j < kPanelPacks; ++j) store(sums[j], totals + j * kLanes<T>);
  put(totals, columns, out, add);
}

/// One strip times one panel, into the first `columns` of `out`.
template <class T>
void multiply_strip(Tile<T> tile, Index rows, Index columns) {
  const int packs = tile_packs(kTileRows, 0, divide_up(columns, kLanes<T>));
  if (packs * kLanes<T> == columns) return multiply_tile(rows, packs, tile);
  // A tile stores whole vectors, which would run past the edge of the caller's matrix.
  T whole[kTileRows * kPanel<T>];
  const Grid<T> out = std::exchange(tile.out, {whole, kPanel<T>});
  const bool add = std::exchange(tile.add, false);
  multiply_tile(rows, packs * kLanes<T> > columns ? packs : kPanelPacks, tile);
  for (Index i = 0; i < rows; ++i) put(tile.out.row(i), columns, out.row(i), add);
}

/// The rows of `right` that are packed after the panel at column `first`.
template <class T>
std::span<const Stripe> stripes_after(const ChunkSum<T>& sum, Index first, Stripe* stripes) {
  const bool last = first + kPanel<T> >= sum.columns.end;
  const Range rows = last ? sum.next_rows : sum.rows;
  first = last ? sum.columns.begin : first + kPanel<T>;
  Stripe* end = stripes;
  for (Index row = rows.begin; row < rows.end; ++row) {
    *end++ = Stripe::of(sum.right.row(row) + first, std::min(kPanel<T>, sum.columns.end - first));
  }
  return {stripes, end};
}

template <class T>
void sum_chunk(const ChunkSum<T>& sum) {
  const Index depth = sum.rows.size();
  const Index strip_count = divide_up(sum.left_columns, kTileRows);
  T* panel = sum.scratch;
  T* strips = panel + common::kChunkRows * kPanel<T>;
  pack_strips(sum, strips);
  for (Index first = sum.columns.begin; first < sum.columns.end; first += kPanel<T>) {
    const Index columns = std::min(kPanel<T>, sum.columns.end - first);
    pack_panel<T>({sum.right.row(sum.rows.begin) + first, sum.right.stride}, depth, columns, panel);
    if (sum.column_sums) sum_panel_columns(panel, depth, columns, sum.column_sums + first, sum.add);

    Stripe stripes[common::kChunkRows];
    Prefetcher prefetcher(stripes_after(sum, first, stripes), strip_count * depth);
    Tile<T> tile(1, kTileRows, depth, prefetcher);
    tile.right = panel;
    tile.add = sum.add;
    for (Index strip = 0; strip < strip_count; ++strip) {
      const Index rows = std::min<Index>(kTileRows, sum.left_columns - strip * kTileRows);
      tile.left = strips + strip * kStripSize;
      tile.out = {sum.out.row(strip * kTileRows) + first, sum.out.stride};
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; j += kLine<T>) prefetch(address_of(tile.out.row(i) + j));
      }
      multiply_strip(tile, rows, columns);
    }
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
