#pragma once

#include <utility>

#include "optimized/cpu/recurrence.h"
#include "optimized/cpu/row_chunks.h"

// The input side of gru, lstm and rnn: the optional input weight and the bias, and their gradients.

namespace seqparity::optimized {

/// Projects a block of steps at a time. So the input weight is read once for many rows, and no memory grows
/// with the number of rows.
template <class T>
class LayerInput {
 public:
  template <class Layer>
  LayerInput(const Execution<T>& execution, const Layer& layer, Index columns, Recurrence<T>& recurrence,
             Workspace& workspace)
      : input_(layer.input), bias_(workspace.or_zeros(layer.bias, columns)) {
    if (!layer.input_weight) return;
    weight_ = execution.engine.prepare(forward_factor(layer.input_weight), workspace, execution.threads);
    // A block shares the L2 cache with the recurrent weights.
    constexpr Index kMostRows = 192, kMostBytes = kCachedWeightBytes / 2;
    const Index row_bytes = (input_.columns() + columns) * Index{sizeof(T)};
    const Index rows = std::min({kMostRows, kMostBytes / row_bytes, input_.rows()});
    block_steps_ = std::max<Index>(rows / std::max<Index>(recurrence.slots(), 1), 1);
    block_rows_ = recurrence.own_list(block_steps_ * recurrence.slots());
    gathered_ = recurrence.own(input_.columns(), block_steps_);
    projected_ = recurrence.own(columns, block_steps_);
  }

  /// The rows that at() gives by row; none if they are projected.
  RowSource<T> rows() const { return {weight_.weight ? Grid<const T>() : grid_of(input_)}; }

  /// To be called once in every step.
  StepInput<T> at(Turn<T>& turn) const {
    if (!weight_.weight) return {grid_of(input_), true, bias_};
    Index* rows = turn.now(block_rows_).data;
    const Grid<T> projected = turn.now(projected_);
    const Index place = turn.place_in_block(block_steps_, rows);
    if (place == 0) {
      const Grid<T> gathered = turn.now(gathered_);
      const Index count = turn.block_steps() * turn.slots;
      for (Index i = 0; i < count; ++i) std::copy_n(input_.row(rows[i]), input_.columns(), gathered.row(i));
      turn.multiply(gathered, count, weight_, projected, false);
    }
    return {{projected.row(place * turn.slots), projected.stride}, false, bias_};
  }

 private:
  Matrix<const T> input_;
  const T* bias_;
  Factor<T> weight_;
  Index block_steps_ = 1;
  SlotRows<Index> block_rows_;
  SlotRows<T> gathered_, projected_;
};

/// Holds the gate gradients, which are those of the projected input, and finishes the input's gradients.
template <class T>
class LayerInputGradients {
 public:
  template <class Layer>
  LayerInputGradients(const Execution<T>& execution, const Layer& layer,
                      const typename Layer::Gradients& grad, Index blocks, Index width, Workspace& workspace)
      : engine_(execution.engine),
        workspace_(workspace),
        threads_(execution.threads),
        input_(layer.input),
        d_input_(grad.input),
        d_weight_(grad.input_weight),
        accumulate_(grad.accumulate),
        columns_(blocks * width),
        in_place_(grad.input && !grad.accumulate && !layer.input_weight),
        gates_{in_place_ ? grad.input.data() : workspace.take<T>(input_.rows() * columns_), columns_} {
    if (!layer.input_weight || !grad.input) return;
    weight_ = engine_.prepare(backward_factor(layer.input_weight, width), workspace, threads_);
  }

  /// By row, for the recurrence to fill.
  Grid<T> gates() const { return gates_; }

  void finish() const {
    start_sums(accumulate_, d_weight_);
    engine_.add({input_.rows(), {grid_of(input_)}, gates_, columns_, d_weight_}, workspace_, threads_);
    if (!d_input_ || in_place_) return;

    constexpr Index kRowsAtOnce = 96;
    const Index width = input_.columns();
    const double cost = weight_.weight ? static_cast<double>(columns_) : kElementCost;
    const int threads = threads_worth(cost * static_cast<double>(input_.size()), threads_);
    const Sheets<T> products = workspace_.sheets<T>(threads, weight_.weight ? kRowsAtOnce : 0, width);
    run_on_threads(threads, [&](int thread) {
      const Range own = share_of(input_.rows(), 1, thread, threads);
      for (Index first = own.begin; first < own.end; first += kRowsAtOnce) {
        const Index rows = std::min(kRowsAtOnce, own.end - first);
        Grid<T> result = {gates_.row(first), gates_.stride};
        if (weight_.weight) {
          engine_.multiply({result, rows, &weight_, {0, width}, products[thread]});
          result = products[thread];
        }
        for (Index i = 0; i < rows; ++i) {
          routines<T>().put(result.row(i), width, d_input_.row(first + i), accumulate_);
        }
      }
    });
  }

 private:
  const Engine<T>& engine_;
  Workspace& workspace_;
  int threads_;
  Matrix<const T> input_;
  Matrix<T> d_input_, d_weight_;
  bool accumulate_;
  Index columns_;
  bool in_place_;
  Grid<T> gates_;
  Factor<T> weight_;
};

/// For each row, the state that its step started from: a neighbouring row of `states`, or a row of `initial`.
template <class T>
RowSource<T> previous_rows(const Route& route, Grid<const T> states, Grid<const T> initial,
                           Workspace& workspace) {
  const Offsets offsets = route.offsets;
  const T** list = workspace.take<const T*>(offsets[offsets.size() - 1]);
  for (Index s = 0; s + 1 < offsets.size(); ++s) {
    const Leg whole = {s, {0, offsets[s + 1] - offsets[s]}};
    const T* previous = initial.row(s);
    for (Index steps_left = whole.steps.end; steps_left > 0; --steps_left) {
      const Index row = route.row_at(whole, steps_left);
      list[row] = std::exchange(previous, states.row(row));
    }
  }
  return {.list = list};
}

template <class Layer, class T = typename Layer::Scalar>
RowSource<T> previous_hidden(const RowLayout& layout, const Layer& layer, Workspace& workspace) {
  return previous_rows<T>({layer.offsets, layer.reverse, layout}, layout.hidden(layer.hidden),
                          workspace.or_zeros(layer.h0, layer.hidden.columns()), workspace);
}

/// The gradient of `hidden`, by row.
template <class T>
Grid<const T> upstream_of(const RowLayout& layout, Matrix<const T> gradient, Index columns,
                          Workspace& workspace) {
  return gradient ? layout.hidden(gradient) : workspace.or_zeros(gradient, columns);
}

}  // namespace seqparity::optimized
