#pragma once

#include <bit>

#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/simd/tile.h"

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
void pack_transposed_panel(Grid<const T> from, Index depth, Index columns, T* panel) {
  if (columns < kPanel<T>) std::fill_n(panel, depth * kPanel<T>, T(0));
  for (Index first = 0; first < depth; first += kLine<T>) {
    const Index last = std::min(depth, first + kLine<T>);
    for (Index j = 0; j < columns; ++j) {
      for (Index k = first; k < last; ++k) panel[k * kPanel<T> + j] = from.row(j)[k];
    }
  }
}

template <class T>
void pack(const Factor<T>& factor, Range panels, T* packed) {
  const Grid<const T> weight = grid_of(factor.weight);
  for (Index first = panels.begin * kPanel<T>; first < panels.end * kPanel<T>; first += kPanel<T>) {
    const Index columns = std::min(kPanel<T>, factor.columns() - first);
    T* panel = packed + first * factor.depth();
    if (factor.transposed) {
      pack_transposed_panel<T>({weight.row(first), weight.stride}, factor.depth(), columns, panel);
    } else {
      pack_panel(weight.from_column(first), factor.depth(), columns, panel);
    }
  }
}

/// Cuts rows into tiles of nearly equal height: one of a single row would load the weights for too little
/// work.
struct TileHeights {
  explicit TileHeights(Index rows)
      : count(divide_up(rows, kTileRows)), least(rows / count), taller(rows % count) {}
  Index operator[](Index tile) const { return least + (tile < taller ? 1 : 0); }

  Index count, least, taller;
};

/// Where a vector of columns starts in the packed weights.
template <class T>
SEQPARITY_FORMULA const T* packed_at(const Factor<T>& factor, Index pack) {
  return factor.packed + pack / kPanelPacks * factor.depth() * kPanel<T> + pack % kPanelPacks * kLanes<T>;
}

/// All rows times the vectors of columns in `packs`, which are at most one tile wide.
template <class T>
SEQPARITY_FORMULA void multiply_band(const Product<T>& product, const TileHeights& heights, Range packs,
                                     Tile<T>& tile) {
  const Factor<T>& factor = *product.right;
  for (Index first = packs.begin; first < packs.end;) {
    const int width = tile_packs(heights[0], first, packs.end);
    for (Index k = 0; k < factor.depth(); k += factor.chain) {
      tile.right = packed_at(factor, first) + k * kPanel<T>;
      tile.add = product.add || k > 0;
      for (Index i = 0, row = 0; i < heights.count; row += heights[i++]) {
        tile.left = product.left.row(row) + k;
        tile.out.data = product.out.row(row) + first * kLanes<T>;
        multiply_tile(heights[i], width, tile);
        tile.ahead += factor.chain * tile.ahead_stride;
      }
    }
    first += width;
  }
}

template <class T>
void multiply(const Product<T>& product) {
  const Factor<T>& factor = *product.right;
  const TileHeights heights(product.rows);
  const Range packs = {product.columns.begin / kLanes<T>, divide_up(product.columns.end, kLanes<T>)};
  const Index width = widest_tile(heights[0]);
  const int shift = std::countr_zero(static_cast<unsigned>(width));
  const Range bands = {packs.begin >> shift, (packs.end + width - 1) >> shift};
  const Index direction = product.odd_step ? -1 : 1;

  // Weights that do not stay in the L2 cache from step to step are fetched one band ahead.
  const bool fetch_weights =
      heights.count > 1 && factor.weight.size() * Index{sizeof(T)} >= kCachedWeightBytes;
  Prefetcher prefetcher(product.needed_soon, bands.size() * heights.count * factor.depth());
  Tile<T> tile(product.left.stride, 1, factor.chain, prefetcher);
  tile.panel_stride = factor.depth() * kPanel<T>;
  tile.out.stride = product.out.stride;

  for (Index i = 0, band = product.odd_step ? bands.end - 1 : bands.begin; i < bands.size();
       ++i, band += direction) {
    const bool fetch = fetch_weights && i + 1 < bands.size();
    tile.ahead = fetch ? address_of(packed_at(factor, (band + direction) * width)) : 0;
    tile.ahead_stride = fetch ? std::min(kLineBytes, divide_up(kPanel<T> * sizeof(T), heights.count)) : 0;
    multiply_band(product, heights,
                  {std::max(packs.begin, band * width), std::min(packs.end, (band + 1) * width)}, tile);
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
