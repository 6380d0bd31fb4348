#pragma once

#include <initializer_list>

#include "optimized/gpu/launch.cuh"
#include "optimized/gpu/queue.h"

// The form that gru and lstm take, forward and backward. Each sequence has a row of scratch, in slots of D
// values. A step has one or two phases. A phase multiplies slots by D x D blocks of the weights, which gives
// each column up to four chains, and then hands those to the layer's program:
//
//     void start(const Lane<T>&) const;   // Once, also for an empty sequence.
//     void finish(const Lane<T>&, Index step, int phase, const Quad<T>& chains) const;
//
// A program touches only its lane's column. While it runs, other columns may still be reading the slots of
// this phase's product, so operands alternate between two sets of slots from step to step.

namespace seqparity::gpu {

/// A sequence, in the order of sequence_to_batch().
struct Rank {
  Index sequence;
  Index first_row;  ///< Of step 0.
  Index length;
};

/// One column of one sequence.
template <class T>
struct Lane : Rank {
  Index rank;
  Index direction;
  Index width;
  Index column;
  T* slots;
  Index pitch;

  SEQPARITY_DEVICE T& slot(Index i) const { return slots[i * pitch]; }
  SEQPARITY_DEVICE Index row(Index step) const { return first_row + step * direction; }
  /// Where this column is in a tensor whose rows are `blocks` blocks of D.
  SEQPARITY_DEVICE Index in_row(Index row, Index blocks = 1) const { return row * blocks * width + column; }

  /// The state that a step started from.
  SEQPARITY_DEVICE T before(Index step, const T* states, const T* initial) const {
    return step > 0 ? states[in_row(row(step - 1))] : or_zero(initial, in_row(sequence));
  }
};

struct Phase {
  int first_block;  ///< Of the weights.
  int chains;
  /// The left operand at even and at odd steps. Forward, all chains read this slot, and each is a result.
  /// Backward, chain i reads the ith slot from here, and only their sum counts: cuBLAS gives it as the first.
  int even_slot, odd_slot;
};

/// What a layer says about its program. Like the programs, it has no padding, so its bytes can key a graph.
struct Outline {
  int backward;
  int slots;
  int blocks;  ///< Of the weights.
  int phase_count;
  Phase phases[2];
};

template <class T>
struct Plan : Outline {
  const Rank* ranks;
  Index sequences;
  Index direction;
  Index width;
  /// The width, rounded up to whole quads. Slots are padded with +0 and weights with neutral().
  Index pitch;
  /// Forward, the blocks lie side by side. Backward, they are transposed and lie one below the other.
  const T* weights;

  __host__ SEQPARITY_DEVICE Index row_size() const { return slots * pitch; }
  __host__ SEQPARITY_DEVICE Index depth_stride() const { return backward ? pitch : blocks * pitch; }
  __host__ SEQPARITY_DEVICE const T* block(Index i) const {
    return weights + i * (backward ? pitch * pitch : pitch);
  }
  /// Where a chain's left operand starts in a row of scratch.
  __host__ SEQPARITY_DEVICE Index operand(const Phase& phase, Index step, int chain) const {
    return ((step % 2 == 0 ? phase.even_slot : phase.odd_slot) + (backward ? chain : 0)) * pitch;
  }

  SEQPARITY_DEVICE Lane<T> lane(const Rank& of, Index rank, Index column, T* row) const {
    return {of, rank, direction, width, column, row + column, pitch};
  }
};

/// `count` values, `stride` apart, and neutral() for the rest.
template <class T>
SEQPARITY_DEVICE Quad<T> gather_chains(const T* first, Index stride, int count) {
  Quad<T> chains;
#pragma unroll
  for (int i = 0; i < 4; ++i) chains.at[i] = i < count ? first[i * stride] : neutral<T>();
  return chains;
}

/// Ranks the sequences into queue.layout and onto the device, and packs the weights. The blocks are the
/// matrices' columns in groups of D, in order.
template <class T>
Plan<T> make_plan(Queue& queue, const Outline& outline, Offsets offsets, bool reverse,
                  std::initializer_list<Matrix<const T>> weights);

}  // namespace seqparity::gpu
