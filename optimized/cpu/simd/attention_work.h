#pragma once

#include "core/linear_attention.h"
#include "optimized/cpu/grid.h"

// What linear_attention hands to its vectorised routines.

namespace seqparity::optimized {

/// The columns of a state do not affect each other, so it is taken in panels of this many vectors a row.
inline constexpr Index kStatePacks = 4;

/// Forward takes so many steps on one panel before it turns to the next.
inline constexpr Index kAttentionBlock = 16;

/// A valid layer, with what follows from its shapes and attributes.
template <class T>
struct Attention {
  const LinearAttention<T>& layer;
  Index key_width;    ///< K
  Index value_width;  ///< V
  T scale;
  T epsilon;

  /// H*R. The states of a sequence are numbered as they lie in its row.
  Index states() const { return Index{layer.key_heads} * layer.values_per_key; }
  Range rows_of(Index sequence) const { return {layer.offsets[sequence], layer.offsets[sequence + 1]}; }
  /// A prepared step is the key, the factors of decay and each query, all as the state meets them.
  Index prepared_width() const { return (Index{layer.queries_per_key} + 2) * key_width; }

  /// One state in a tensor of states, which may be absent.
  template <class U>
  Grid<U> state_in(Matrix<U> tensor, Index sequence, Index state) const {
    return tensor ? Grid<U>{tensor.row(sequence) + state * key_width * value_width, value_width} : Grid<U>{};
  }
};

/// Some columns of one state, along its whole sequence.
template <class T>
struct AttentionForward {
  Index sequence;
  Index state;
  Range columns;     ///< They start a panel.
  Grid<T> prepared;  ///< Scratch for kAttentionBlock steps.
  T* panels;         ///< Scratch for a state in whole panels.
};

/// All the states of one key head, along their whole sequence. The grids are scratch.
template <class T>
struct AttentionBackward {
  const LinearAttentionGradients<T>* gradients;
  Index sequence;
  Index head;
  Index span;        ///< The steps from one checkpoint to the next.
  Grid<T> prepared;  ///< For `span` steps.
  /// In whole panels, the K rows of: a state's gradient, `span` states, and each checkpoint.
  Grid<T> states;
  Grid<T> updates;  ///< 2 * `span` + 1 rows of V.
  Grid<T> sums;     ///< A row of prepared_width() for each step of the sequence.
  const T* zeros;   ///< V of them.
};

}  // namespace seqparity::optimized
