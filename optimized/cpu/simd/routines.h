#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/layers.h"
#include "optimized/common/forms.h"
#include "optimized/cpu/grid.h"
#include "optimized/cpu/simd/attention_work.h"

// The vectorised routines, as one table for each instruction set. None touches memory outside the elements
// that it is given, unless its contract says so.

namespace seqparity::optimized {

/// Weights of this size and more are not expected to stay in a core's L2 cache.
inline constexpr Index kCachedWeightBytes = 1 << 20;

/// The right operand of a product: a weight matrix or its transpose.
template <class T>
struct Factor {
  Matrix<const T> weight;
  bool transposed = false;
  Index chain = 0;  ///< The depth is summed in chains of this length, whose sums are then added in order.
  const T* packed = nullptr;
  /// If set, `weight` has only the right shape and address. Its transpose is stored there, and block b of its
  /// columns is block stored_blocks[b] of that one's rows. Only pack() and multiply_stored_row() know
  /// of this.
  std::span<const int> stored_blocks;

  Index depth() const { return transposed ? weight.columns() : weight.rows(); }
  Index columns() const { return transposed ? weight.rows() : weight.columns(); }
};

/// Memory that is needed soon. A product asks for it little by little, so that it arrives while the product
/// runs.
struct Stripe {
  std::uintptr_t begin;
  std::uintptr_t end;

  template <class T>
  static Stripe of(const T* data, Index size) {
    return {address_of(data), address_of(data + size)};
  }
};

/// out = left @ right, or out += left @ right, for some of the columns. `out` is scratch, because whole cache
/// lines of it may be written.
template <class T>
struct Product {
  Grid<const T> left;
  Index rows = 0;
  const Factor<T>* right = nullptr;
  Range columns;
  Grid<T> out;
  bool add = false;
  std::span<const Stripe> needed_soon;
  bool odd_step =
      false;  ///< Columns then go from right to left, starting with weights that are still cached.
};

/// out += transpose(left) @ right and column_sums += the rows of right, for at most one chunk of rows.
template <class T>
struct ChunkSum {
  RowSource<T> left;
  Index left_columns = 0;  ///< 0 if `out` is not wanted.
  Grid<const T> right;
  Range rows;
  Range next_rows;  ///< Those of the next call, to ask for in time.
  Range columns;    ///< Of `right`.
  Grid<T> out;
  T* column_sums = nullptr;  ///< Optional.
  bool add = true;           ///< If false, both results are overwritten.
  T* scratch = nullptr;      ///< Routines::chunk_scratch(left_columns) elements.
};

/// One thread's share of one step of a recurrence. A grid is indexed by slot, unless it is said to be by row.
struct Step {
  const Index* rows = nullptr;  ///< The row of the batch that each slot is at.
  Index slots = 0;
  Range columns;  ///< Within each gate's block.
  Index width = 0;
};

/// The projected input of a step.
template <class T>
struct StepInput {
  Grid<const T> values;
  bool by_row = false;
  const T* bias = nullptr;

  const T* of(Index slot, Index row) const { return values.row(by_row ? row : slot); }
};

template <class T>
using StepActivation = common::ActivationWithParameters<T>;

template <class T>
struct GruStep {
  const common::GruForm<StepActivation<T>>* form;
  StepInput<T> input;
  const T* state_bias;
  Grid<T> gate_sums;  ///< h' @ gate_weight; also holds u and r, if nothing is saved.
  Grid<const T> state_sums;
  Grid<const T> previous;
  Grid<T> reset;   ///< r * h'
  Grid<T> next;    ///< May be `previous`.
  Grid<T> hidden;  ///< By row.
  /// By row; optional. u, r, c, and r * h' or, with linear_before_reset, the sum that r multiplies.
  Grid<T> saved;

  /// Where u and r wait between the two halves of a step.
  T* gates_of(Index slot, Index row) const { return saved ? saved.row(row) : gate_sums.row(slot); }
};

template <class T>
struct GruStepBackward {
  const common::GruForm<StepActivation<T>>* form;
  Grid<const T> saved;     ///< By row.
  RowSource<T> previous;   ///< By row.
  Grid<const T> upstream;  ///< By row.
  Grid<T> carry;           ///< The gradient of h, which becomes that of h' less the products.
  Grid<const T> d_reset;   ///< The gradient of r * h'.
  Grid<T> d_sums;          ///< The gradients of the three recurrent products.
  Grid<T> d_gates;         ///< By row: the gradient of the projected input.
  Grid<T> d_linear;        ///< By row; with linear_before_reset, the last block of d_sums.
};

template <class T>
struct LstmSequenceStep {
  const common::LstmForm<StepActivation<T>>* form;
  const T* peephole;
  StepInput<T> input;
  Grid<const T> sums;  ///< h' @ weight
  Grid<T> cell;        ///< c', which becomes c.
  Grid<T> next;        ///< h, before any projection.
  Grid<T> hidden;      ///< By row; optional. The same values as `next`.
  Grid<T> cells;       ///< By row; optional.
  Grid<T> saved;       ///< By row; optional. g, i, f, o.
};

template <class T>
struct LstmSequenceStepBackward {
  const common::LstmForm<StepActivation<T>>* form;
  const T* peephole;
  Grid<const T> saved, cells;                    ///< By row.
  RowSource<T> previous_cells;                   ///< By row.
  Grid<const T> upstream_hidden, upstream_cell;  ///< By row.
  Grid<const T> carry_hidden;
  Grid<T> carry_cell;  ///< The gradient of c, which becomes that of c'.
  Grid<T> d_sums;
  Grid<T> d_gates;  ///< By row: the same values as d_sums.
};

template <class T>
struct RnnStep {
  StepActivation<T> activation;
  StepInput<T> input;
  Grid<const T> sums;  ///< h' @ weight
  Grid<T> next;
  Grid<T> hidden;  ///< By row.
};

template <class T>
struct RnnStepBackward {
  StepActivation<T> activation;
  Grid<const T> hidden, upstream;  ///< By row.
  Grid<const T> carry;
  Grid<T> d_sums;
  Grid<T> d_gates;  ///< By row: the same values as d_sums.
};

template <class T>
struct LstmStepBackward {
  const LstmStep<T>* layer;
  const LstmStepGradients<T>* gradients;
  Grid<const T> upstream_hidden, upstream_cell;
  T* peephole_sums;  ///< Optional; added to.
};

/// Consecutive rows of one side of seq_concat.
template <class T>
struct ConcatRun {
  const SeqConcat<T>* layer;
  const T* input;
  Index output_row;
  Index rows;
};

template <class T>
struct ConcatRunBackward {
  const T* upstream;  ///< At the run's first row, like `gradient`.
  T sequence_mean;    ///< For sequence_softmax: dot() of the sequence's output and upstream gradient.
  T* gradient;        ///< Optional.
  bool accumulate;
  T* bias_sums;  ///< Optional; added to.
};

template <class T>
struct Routines {
  Index lanes;
  Index panel;  ///< A packed factor is in panels of this many columns, each depth() x panel.
  void (*pack)(const Factor<T>&, Range panels, T* packed);
  void (*multiply)(const Product<T>&);
  /// out = left @ right for one row, in one chain. As Product, but `columns` must start a panel.
  void (*multiply_row)(const T* left, const Factor<T>& right, Range columns, T* out, bool odd_step);
  /// The same, straight from the `stored_blocks` of a factor that is not packed. Its depth, its blocks and
  /// `columns` must be whole cache lines.
  void (*multiply_stored_row)(const T* left, const Factor<T>& right, Range columns, T* out);
  /// `from` has so many rows and columns.
  void (*transpose)(Grid<const T> from, Index rows, Index columns, Grid<T> to);
  Index (*chunk_scratch)(Index left_columns);
  void (*sum_chunk)(const ChunkSum<T>&);

  void (*gru_gates)(const Step&, const GruStep<T>&);
  void (*gru_output)(const Step&, const GruStep<T>&);
  void (*gru_output_backward)(const Step&, const GruStepBackward<T>&);
  /// Only without linear_before_reset.
  void (*gru_reset_backward)(const Step&, const GruStepBackward<T>&);
  void (*lstm)(const Step&, const LstmSequenceStep<T>&);
  void (*lstm_backward)(const Step&, const LstmSequenceStepBackward<T>&);
  void (*rnn)(const Step&, const RnnStep<T>&);
  void (*rnn_backward)(const Step&, const RnnStepBackward<T>&);

  void (*lstm_step)(const LstmStep<T>&, Range rows);
  void (*lstm_step_backward)(const LstmStepBackward<T>&, Range rows);
  /// Leaves out sequence_softmax.
  void (*concat)(const ConcatRun<T>&);
  void (*concat_backward)(const ConcatRun<T>&, const ConcatRunBackward<T>&);
  void (*outer_product)(const OuterProduct<T>&, Range rows);
  /// Needs an upstream gradient, and scratch for one row of `right`.
  void (*outer_product_backward)(const OuterProduct<T>&, const OuterProductGradients<T>&, Range rows,
                                 T* scratch);
  void (*linear_attention)(const Attention<T>&, const AttentionForward<T>&);
  void (*linear_attention_backward)(const Attention<T>&, const AttentionBackward<T>&);

  /// In place.
  void (*softmax)(T* values, Index size);
  T (*dot)(const T* a, const T* b, Index size);
  /// to = from, or to += from.
  void (*put)(const T* from, Index size, T* to, bool add);
  /// to += a * b
  void (*add_products)(const T* a, const T* b, Index size, T* to);
};

struct Target {
  std::string_view name;
  Routines<float> float32;
  Routines<double> float64;
};

/// The targets that this machine runs, fastest first. The last is plain scalar code.
const std::vector<const Target*>& runnable_targets();

/// The fastest, unless use_target() or the environment variable SEQPARITY_SIMD names another. Throws Error if
/// the variable names none that runs here.
const Target& current_target();

/// For tests. No call may be running, and weights that are already packed keep their own target.
void use_target(const Target& target);

template <class T>
const Routines<T>& routines() {
  if constexpr (std::is_same_v<T, float>) {
    return current_target().float32;
  } else {
    return current_target().float64;
  }
}

}  // namespace seqparity::optimized
