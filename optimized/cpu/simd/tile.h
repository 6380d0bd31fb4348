#pragma once

#include <limits>
#include <span>

#include "optimized/cpu/simd/pack.h"
#include "optimized/cpu/simd/routines.h"

// The register tile under every product. Each output is a chain of fused multiply-adds over ascending k, from
// zero, so the shape of the tile that it falls in does not change its bits.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

inline constexpr int kTileRows = 6;
inline constexpr int kAccumulators = kRegisters * 3 / 4;
inline constexpr int kPanelPacks = kAccumulators / kTileRows;

template <class T>
inline constexpr Index kPanel = kPanelPacks * kLanes<T>;

/// The most vectors across a tile. Few rows span several panels, to have enough chains in flight.
constexpr int widest_tile(Index rows) {
  return rows == 1 ? std::min(8, 4 * 32 / kRegisters) : rows * 4 <= kAccumulators ? 4 : 2;
}

/// Asks for the lines of some stripes, one at a time. All at once, they would take every miss buffer and
/// stall the loads of the weights.
class Prefetcher {
 public:
  /// Spreads them over `iterations` of a tile's loop.
  Prefetcher(std::span<const Stripe> stripes, Index iterations)
      : next_(stripes.data()), last_(stripes.data() + stripes.size()) {
    Index bytes = 0;
    for (const Stripe& stripe : stripes) bytes += static_cast<Index>(stripe.end - stripe.begin);
    gap_ = std::max<Index>(iterations / (bytes / kLineBytes + 1), 1);
  }

  /// Asks for a line, and gives the number of iterations until the next.
  SEQPARITY_FORMULA Index advance() {
    if (now_.begin >= now_.end) {
      if (next_ == last_) return std::numeric_limits<Index>::max();
      now_ = *next_++;
    }
    prefetch(now_.begin);
    now_.begin += kLineBytes - now_.begin % kLineBytes;
    return gap_;
  }

 private:
  Stripe now_ = {};
  const Stripe* next_;
  const Stripe* last_;
  Index gap_;
};

template <class T>
struct Tile {
  Tile(Index left_row_stride, Index left_depth_stride, Index chain, Prefetcher& stripes)
      : row_stride(left_row_stride), depth_stride(left_depth_stride), depth(chain), prefetcher(&stripes) {}

  const T* left = nullptr;  ///< Element (i, k) is at i * row_stride + k * depth_stride.
  Index row_stride;
  Index depth_stride;
  const T* right = nullptr;  ///< In a panel. A tile that is wider than a panel starts at its edge.
  Index panel_stride = 0;
  Index depth;
  Grid<T> out;
  bool add = false;
  Prefetcher* prefetcher;
  std::uintptr_t ahead = 0;  ///< Weights to ask for, `ahead_stride` bytes further at each k; 0 for none.
  Index ahead_stride = 0;
};

/// The accumulators of a tile, and how far along the depth they are.
template <class T, int kRows, int kPacks>
struct TileSums {
  SEQPARITY_FORMULA void add_next(const Tile<T>& tile) {
    Pack<T> weights[kPacks];
#pragma GCC unroll 8
    for (int j = 0; j < kPacks; ++j) {
      weights[j] = load(right + j / kPanelPacks * tile.panel_stride + j % kPanelPacks * kLanes<T>);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Pack<T> value(left[i * tile.row_stride]);
#pragma GCC unroll 8
      for (int j = 0; j < kPacks; ++j)
        sums[i * kPacks + j] = mul_add(value, weights[j], sums[i * kPacks + j]);
    }
    left += tile.depth_stride;
    right += kPanel<T>;
  }

  const T* left;
  const T* right;
  Pack<T> sums[kRows * kPacks];
};

template <class T, int kRows, int kPacks>
[[gnu::noinline]] void multiply_tile(const Tile<T>& tile) {
  TileSums<T, kRows, kPacks> state;
  state.left = tile.left;
  state.right = tile.right;
  Pack<T>(&sums)[kRows * kPacks] = state.sums;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPacks; ++i) sums[i] = Pack<T>(0);

  std::uintptr_t ahead = tile.ahead;
  for (Index remaining = tile.depth; remaining > 0;) {
    const Index iterations = std::min(remaining, tile.prefetcher->advance());
    const T* const end = state.right + iterations * kPanel<T>;
    remaining -= iterations;
    if (ahead == 0) {
      do {
        state.add_next(tile);
      } while (state.right != end);
    } else {
      do {
        state.add_next(tile);
        prefetch(ahead);
        ahead += tile.ahead_stride;
      } while (state.right != end);
    }
  }

  const Grid<T> out = tile.out;
  if (tile.add) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kPacks; ++i)
      sums[i] = load(out.row(i / kPacks) + i % kPacks * kLanes<T>) + sums[i];
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPacks; ++i) store(sums[i], out.row(i / kPacks) + i % kPacks * kLanes<T>);
}

template <class T, int kRows>
SEQPARITY_FORMULA void multiply_tile_of_width(int packs, const Tile<T>& tile) {
  if (packs == 1) return multiply_tile<T, kRows, 1>(tile);
  if (packs == 2) return multiply_tile<T, kRows, 2>(tile);
  if (packs == 4) return multiply_tile<T, kRows, std::min(4, widest_tile(kRows))>(tile);
  multiply_tile<T, kRows, widest_tile(kRows)>(tile);
}

/// `packs` is a power of two, up to widest_tile(rows).
template <class T>
void multiply_tile(Index rows, int packs, const Tile<T>& tile) {
  static_assert(kTileRows == 6);
  switch (rows) {
    case 1:
      return multiply_tile_of_width<T, 1>(packs, tile);
    case 2:
      return multiply_tile_of_width<T, 2>(packs, tile);
    case 3:
      return multiply_tile_of_width<T, 3>(packs, tile);
    case 4:
      return multiply_tile_of_width<T, 4>(packs, tile);
    case 5:
      return multiply_tile_of_width<T, 5>(packs, tile);
    default:
      return multiply_tile_of_width<T, 6>(packs, tile);
  }
}

/// The width of the next tile, which starts at vector `first` and may reach up to vector `end`.
inline int tile_packs(Index rows, Index first, Index end) {
  int packs = widest_tile(rows);
  while (first + packs > end || first % std::min(packs, kPanelPacks) != 0) packs /= 2;
  return packs;
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
