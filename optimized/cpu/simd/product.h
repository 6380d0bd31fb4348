#pragma once

#include <bit>

#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/simd/tile.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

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

/// One row times kPacks vectors of columns, which start a panel.
template <class T, int kPacks>
[[gnu::noinline]] void multiply_row_band(const T* left, const T* right, Index depth, T* out) {
  Pack<T> sums[kPacks];
#pragma GCC unroll 12
  for (int j = 0; j < kPacks; ++j) sums[j] = Pack<T>(0);
  const Index panel_stride = depth * kPanel<T>;
  const T* const end = left + depth;
  do {
    const Pack<T> value(*left);
#pragma GCC unroll 12
    for (int j = 0; j < kPacks; ++j) {
      sums[j] =
          mul_add(value, load(right + j / kPanelPacks * panel_stride + j % kPanelPacks * kLanes<T>), sums[j]);
    }
    right += kPanel<T>;
  } while (++left != end);
#pragma GCC unroll 12
  for (int j = 0; j < kPacks; ++j) store(sums[j], out + j * kLanes<T>);
}

template <class T>
void multiply_row(const T* left, const Factor<T>& right, Range columns, T* out, bool odd_step) {
  // Eight chains keep both multipliers busy. The last band takes the rest along, which would wait as long.
  constexpr Index kBand = 8, kWidest = 12;
  static constexpr auto kBands = []<int... kLess>(std::integer_sequence<int, kLess...>) {
    return std::array{multiply_row_band<T, kLess + 1>...};
  }(std::make_integer_sequence<int, kWidest>());
  const Index depth = right.depth();
  const Index packs = divide_up(columns.size(), kLanes<T>);
  const Index last = packs <= kWidest ? 0 : divide_up(packs - kWidest, kBand);
  for (Index i = 0; i <= last; ++i) {
    const Index band = odd_step ? last - i : i;
    const Index first = columns.begin + band * kBand * kLanes<T>;
    kBands[(band == last ? packs - last * kBand : kBand) - 1](left, right.packed + first * depth, depth,
                                                              out + first);
  }
}

template <class T>
void multiply_stored_row(const T* left, const Factor<T>& right, Range columns, T* out) {
  const Index depth = right.depth();
  const Index width = right.columns() / std::ssize(right.stored_blocks);
  for (Index j = columns.begin; j < columns.end; j += kLanes<T>) {
    const T* stored = right.weight.data() + (right.stored_blocks[j / width] * width + j % width) * depth;
    Pack<T> sum(0);
    for (Index k = 0; k < depth; k += kColumnsAtOnce<T>) {
      Pack<T> weights[kColumnsAtOnce<T>];
      load_columns<T>({stored + k, depth}, weights);
      for (Index i = 0; i < kColumnsAtOnce<T>; ++i) sum = mul_add(Pack<T>(left[k + i]), weights[i], sum);
    }
    store(sum, out + j);
  }
}

template <class T>
void multiply(const Product<T>& product) {
  const Factor<T>& factor = *product.right;
  if (product.rows == 1 && !product.add && product.needed_soon.empty() && factor.chain == factor.depth() &&
      product.columns.begin % kPanel<T> == 0) {
    return multiply_row(product.left.data, factor, product.columns, product.out.data, product.odd_step);
  }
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
