#pragma once

#include "optimized/common/scalar.h"
#include "optimized/gpu/plan.cuh"

// One phase of one step in one launch, for weights that outgrow shared memory. A block takes a small tile of
// sequences and columns, so that a batch of 32 already fills the device. Each of its warps computes one of
// the chains, and then each thread finishes one element.

namespace seqparity::gpu {

/// One phase, for the sequences that reach its step.
template <class T, class Program>
struct Turn {
  Plan<T> plan;
  Program program;
  T* scratch;
  Index step = 0;
  Index live = 0;
  int phase = 0;

  SEQPARITY_DEVICE Lane<T> lane(Index rank, Index column) const {
    return plan.lane(plan.ranks[rank], rank, column, scratch + rank * plan.row_size());
  }
};

/// What one warp holds of the two operands, in shared memory.
template <class T>
struct PhaseTile {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 8;
  static constexpr int kThreads = kRows * kColumns;
  static constexpr int kDepth = 256 / sizeof(T);
  static constexpr int kRowQuads = kDepth / 4;
  static_assert(kThreads == 4 * kWarp);

  Quad<T> left[kRows][kRowQuads + 1];  ///< The extra quad spreads the rows over the banks.
  Quad<T> weights[kDepth][kColumns / 4];
  T chains[kRows][kColumns];
};

/// One thread's share of the next tile, which is on its way while the present one is multiplied.
template <class T>
struct TileShare {
  using Tile = PhaseTile<T>;
  static constexpr int kLeft = Tile::kRows * Tile::kRowQuads / kWarp;
  static constexpr int kWeights = Tile::kDepth * 2 / kWarp;

  int thread;  ///< In the warp.
  Quad<T> left[kLeft] = {};
  Quad<T> weights[kWeights] = {};

  /// The sizes are those that remain from the tile's corner on.
  SEQPARITY_DEVICE void load(const T* from_left, Index left_stride, const T* from_weights,
                             Index weight_stride, Index rows, Index columns, Index depth) {
#pragma unroll
    for (int i = 0; i < kLeft; ++i) {
      const int row = (i * kWarp + thread) / Tile::kRowQuads;
      const int k = thread % Tile::kRowQuads * 4;
      if (row < rows && k < depth) left[i] = quad_at(from_left + row * left_stride + k);
    }
#pragma unroll
    for (int i = 0; i < kWeights; ++i) {
      const int k = (i * kWarp + thread) / 2;
      const int column = thread % 2 * 4;
      if (k < depth && column < columns) weights[i] = quad_at(from_weights + k * weight_stride + column);
    }
  }

  SEQPARITY_DEVICE void store(Tile& tile) const {
#pragma unroll
    for (int i = 0; i < kLeft; ++i) {
      tile.left[(i * kWarp + thread) / Tile::kRowQuads][thread % Tile::kRowQuads] = left[i];
    }
#pragma unroll
    for (int i = 0; i < kWeights; ++i) tile.weights[(i * kWarp + thread) / 2][thread % 2] = weights[i];
  }
};

/// Continues the chains of four rows of one column.
template <class T>
SEQPARITY_DEVICE void multiply_tile(const PhaseTile<T>& tile, int first_row, int column, int quads,
                                    T (&sums)[4]) {
#pragma unroll 4
  for (int quad = 0; quad < quads; ++quad) {
    T factors[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) factors[i] = tile.weights[4 * quad + i][column / 4].at[column % 4];
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      const Quad<T> values = tile.left[first_row + row][quad];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[row] = common::mul_add(values.at[i], factors[i], sums[row]);
    }
  }
}

template <class T, class Program>
__global__ void __launch_bounds__(PhaseTile<T>::kThreads)
    tiled_phase_kernel(const Turn<T, Program> __grid_constant__ turn) {
  using Tile = PhaseTile<T>;
  const Plan<T>& plan = turn.plan;
  const Phase& phase = plan.phases[turn.phase];
  const auto across = static_cast<unsigned>(divide_up(plan.width, Tile::kColumns));
  const Index first_rank = Index{blockIdx.x / across} * Tile::kRows;
  const Index first_column = Index{blockIdx.x % across} * Tile::kColumns;
  const Index rows = turn.live - first_rank;
  const int thread = threadIdx.x;
  const int chain = thread / kWarp;
  const int column = thread % Tile::kColumns;
  const int first_row = thread % kWarp / Tile::kColumns * 4;
  const bool has_chain = chain < phase.chains;
  Tile* tiles = shared_memory<Tile>();

  TileShare<T> share{thread % kWarp};
  const auto load = [&](Index k) {
    share.load(turn.scratch + first_rank * plan.row_size() + plan.operand(phase, turn.step, chain) + k,
               plan.row_size(),
               plan.block(phase.first_block + chain) + k * plan.depth_stride() + first_column,
               plan.depth_stride(), rows, plan.pitch - first_column, plan.pitch - k);
  };
  T sums[4] = {};
  if (has_chain) load(0);
  for (Index k = 0; k < plan.pitch; k += Tile::kDepth) {
    if (has_chain) share.store(tiles[chain]);
    __syncthreads();
    if (has_chain && k + Tile::kDepth < plan.pitch) load(k + Tile::kDepth);
    if (has_chain && first_row < rows) {
      multiply_tile(tiles[chain], first_row, column,
                    static_cast<int>(smaller(Tile::kDepth, plan.pitch - k) / 4), sums);
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) tiles[chain].chains[first_row + i][column] = has_chain ? sums[i] : neutral<T>();
  __syncthreads();
  const int row = thread / Tile::kColumns;
  if (row >= rows || first_column + column >= plan.width) return;
  Quad<T> chains;
#pragma unroll
  for (int i = 0; i < 4; ++i) chains.at[i] = tiles[i].chains[row][column];
  turn.program.finish(turn.lane(first_rank + row, first_column + column), turn.step, turn.phase, chains);
}

template <class T, class Program>
void run_tiled_phase(cudaStream_t stream, const Turn<T, Program>& turn) {
  using Tile = PhaseTile<T>;
  const Index tiles = divide_up(turn.live, Tile::kRows) * divide_up(turn.plan.width, Tile::kColumns);
  launch(tiled_phase_kernel<T, Program>, {stream, tiles, Tile::kThreads, 4 * sizeof(Tile)}, turn);
}

}  // namespace seqparity::gpu
