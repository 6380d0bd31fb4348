#pragma once

#include "optimized/cpu/recurrence.h"
#include "optimized/cpu/row_chunks.h"

// The input side of gru, lstm and rnn: the optional input weight and the bias, and their gradients.

namespace seqparity::optimized {

/// Projects one step at a time, so that no memory grows with the number of rows.
template <class T>
class LayerInput {
 public:
  template <class Layer>
  LayerInput(const Engine<T>& engine, const Layer& layer, Index columns, Recurrence<T>& recurrence,
             Workspace& workspace, int threads)
      : input_(layer.input), bias_(workspace.or_zeros(layer.bias, columns)) {
    if (!layer.input_weight) return;
    weight_ = engine.prepare(forward_factor(layer.input_weight), workspace, threads);
    gathered_ = recurrence.own(input_.columns());
    projected_ = recurrence.own(columns);
  }

  /// The rows that at() gives by row; none if they are projected.
  RowSource<T> rows() const { return {weight_.weight ? Grid<const T>() : grid_of(input_)}; }

  StepInput<T> at(Turn<T>& turn) const {
    if (!weight_.weight) return {grid_of(input_), true, bias_};
    const Grid<T> gathered = turn.now(gathered_);
    for (Index slot = 0; slot < turn.slots; ++slot) {
      std::copy_n(input_.row(turn.rows[slot]), input_.columns(), gathered.row(slot));
    }
    turn.multiply(gathered, weight_, turn.now(projected_));
    return {turn.now(projected_), false, bias_};
  }

 private:
  Matrix<const T> input_;
  const T* bias_;
  Factor<T> weight_;
  SlotRows<T> gathered_, projected_;
};

/// Holds the gate gradients, which are those of the projected input, and finishes the input's gradients.
template <class T>
class LayerInputGradients {
 public:
  template <class Layer>
  LayerInputGradients(const Engine<T>& engine, const Layer& layer, const typename Layer::Gradients& grad,
                      Index blocks, Index width, Workspace& workspace, int threads)
      : engine_(engine),
        workspace_(workspace),
        threads_(threads),
        input_(layer.input),
        d_input_(grad.input),
        d_weight_(grad.input_weight),
        accumulate_(grad.accumulate),
        columns_(blocks * width),
        in_place_(grad.input && !grad.accumulate && !layer.input_weight),
        gates_{in_place_ ? grad.input.data() : workspace.take<T>(input_.rows() * columns_), columns_} {
    if (!layer.input_weight || !grad.input) return;
    weight_ = engine.prepare(backward_factor(layer.input_weight, width), workspace, threads);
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
RowSource<T> previous_rows(Offsets offsets, bool reverse, Matrix<const T> states, Matrix<const T> initial,
                           Workspace& workspace) {
  const Grid<const T> first = workspace.or_zeros(initial, states.columns());
  const T** list = workspace.take<const T*>(states.rows());
  for (Index s = 0; s + 1 < offsets.size(); ++s) {
    const Index start = reverse ? offsets[s + 1] - 1 : offsets[s];
    for (Index row = offsets[s]; row < offsets[s + 1]; ++row) {
      list[row] = row == start ? first.row(s) : states.row(reverse ? row + 1 : row - 1);
    }
  }
  return {.list = list};
}

}  // namespace seqparity::optimized
