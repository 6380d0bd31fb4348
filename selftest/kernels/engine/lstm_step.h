#pragma once

#include "core/lstm_step.h"
#include "core/saved.h"
#include "reference/rows.h"
#include "selftest/kernels/engine/arithmetic.h"
#include "selftest/kernels/engine/sums.h"

namespace seqparity::selftest {

template <class T>
struct CellTape {
  CellTape() = default;
  CellTape(Index rows, Index width)
      : arguments(rows, 4 * width),
        gates(rows, 4 * width),
        previous(rows, width),
        cell(rows, width),
        squashed(rows, width) {}

  Table<T> arguments;  ///< Of the gates g, i, f, o.
  Table<T> gates;
  Table<T> previous;  ///< c'
  Table<T> cell;
  Table<T> squashed;  ///< S(cell)
};

/// The elementwise part of Lstm and LstmStep.
template <class T>
class Cell {
 public:
  template <class Layer>
  Cell(const Style& style, const Layer& layer)
      : math_(style),
        width_(layer.hidden.columns()),
        peephole_(layer.peephole),
        gate_activation_(layer.gate_activation),
        activation_(layer.activation),
        state_activation_(layer.state_activation) {}

  /// Completes a row of the tape that has its arguments, less the peepholes, and its previous cell.
  void forward(CellTape<T>& tape, Index row, T* hidden) const {
    const Style& style = math_.style;
    T* x = tape.arguments.row(row);
    T* g = tape.gates.row(row);
    const T* previous = tape.previous.row(row);
    T* cell = tape.cell.row(row);
    T* squashed = tape.squashed.row(row);

    math_.activate(activation_, x, width_, g);
    const T* i = gate(1, x, previous, g);
    const T* f = gate(2, x, previous, g);
    for (Index j = 0; j < width_; ++j) {
      cell[j] = math_.multiply_add(f[j], previous[j], math_.multiply(g[j], i[j]));
      if (style.defect == Defect::cell_clipped) cell[j] = std::clamp<T>(cell[j], -50, 50);
    }
    math_.store(cell, width_);
    const T* o = gate(3, x, style.defect == Defect::peephole_old_cell ? previous : cell, g);
    math_.activate(state_activation_, cell, width_, squashed);
    for (Index j = 0; j < width_; ++j) hidden[j] = o[j] * squashed[j];
    math_.store(hidden, width_);
    round_row(style.saved, g, 4 * width_);
  }

  /// Gives the gate gradients and this row's terms of grad_peephole, and turns dc into the gradient of c'.
  void backward(const CellTape<T>& tape, Index row, const T* dh, T* dc, T* dx, T* peephole_terms) const {
    const T* x = tape.arguments.row(row);
    const T* y = tape.gates.row(row);
    const T* previous = tape.previous.row(row);
    const T* cell = tape.cell.row(row);
    const T* squashed = tape.squashed.row(row);
    for (Index g = 0; g < width_; ++g) {
      const Index i = g + width_;
      const Index f = i + width_;
      const Index o = f + width_;
      const T state_slope = math_.slope(state_activation_, cell[g], squashed[g]);
      dx[o] = math_.multiply(dh[g], squashed[g], math_.slope(gate_activation_, x[o], y[o]));
      T d = math_.multiply_add(math_.multiply(dh[g], y[o]), state_slope, dc[g]);
      if (peephole_) d = math_.multiply_add(dx[o], peephole_[o - width_], d);

      dx[g] = math_.multiply(d, y[i], math_.slope(activation_, x[g], y[g]));
      dx[i] = math_.multiply(d, y[g], math_.slope(gate_activation_, x[i], y[i]));
      dx[f] = math_.multiply(d, previous[g], math_.slope(gate_activation_, x[f], y[f]));
      dc[g] = math_.multiply(d, y[f]);
      if (peephole_) {
        dc[g] = math_.multiply_add(dx[i], peephole_[i - width_], dc[g]);
        dc[g] = math_.multiply_add(dx[f], peephole_[f - width_], dc[g]);
      }
      peephole_terms[i - width_] = math_.multiply(dx[i], previous[g]);
      peephole_terms[f - width_] = math_.multiply(dx[f], previous[g]);
      peephole_terms[o - width_] = math_.multiply(dx[o], cell[g]);
    }
    math_.store(dx, 4 * width_);
    math_.store(dc, width_);
  }

 private:
  /// Computes one of the blocks i, f, o of a row, whose peephole sees `seen`.
  const T* gate(Index block, T* arguments, const T* seen, T* gates) const {
    T* x = arguments + block * width_;
    T* y = gates + block * width_;
    const auto add_peephole = [&](T* to) {
      for (Index j = 0; peephole_ && j < width_; ++j) {
        to[j] = math_.multiply_add(peephole_[(block - 1) * width_ + j], seen[j], to[j]);
      }
    };
    const bool outside = math_.style.defect == Defect::peephole_outside;
    if (!outside) add_peephole(x);
    math_.activate(gate_activation_, x, width_, y);
    if (outside) add_peephole(y);
    return y;
  }

  Arithmetic<T> math_;
  Index width_;
  Vector<const T> peephole_;
  Activation gate_activation_;
  Activation activation_;
  Activation state_activation_;
};

/// Computes one row into the tape's first.
template <class T>
void lstm_step_row(const Cell<T>& cell, const LstmStep<T>& layer, Index row, CellTape<T>& tape, T* hidden) {
  load_row(tape.arguments.row(0), layer.input, row, layer.input.columns());
  load_row(tape.previous.row(0), layer.c0, row, layer.c0.columns());
  cell.forward(tape, 0, hidden);
}

template <class T>
void lstm_step_forward(const Style& style, const LstmStep<T>& layer, Saved* /*saved*/) {
  const Cell<T> cell(style, layer);
  CellTape<T> tape(1, layer.c0.columns());
  for (Index row = 0; row < layer.c0.rows(); ++row) {
    lstm_step_row(cell, layer, row, tape, layer.hidden.row(row));
    store_row<T>(layer.cell, row, tape.cell.row(0));
  }
}

template <class T>
void lstm_step_backward(const Style& style, const LstmStep<T>& layer, const Saved& /*saved*/,
                        const LstmStepGradients<T>& grad) {
  const Index width = layer.c0.columns();
  const Cell<T> cell(style, layer);
  CellTape<T> tape(1, width);
  Table<T> peephole_terms(layer.c0.rows(), 3 * width);
  std::vector<T> hidden(width), dh(width), dc(width), dx(4 * width);
  reference::clear_unless(grad.accumulate, grad.input, grad.c0, grad.peephole);
  for (Index row = 0; row < layer.c0.rows(); ++row) {
    lstm_step_row(cell, layer, row, tape, hidden.data());
    load_row(dh.data(), grad.hidden, row, width);
    load_row(dc.data(), grad.cell, row, width);
    cell.backward(tape, 0, dh.data(), dc.data(), dx.data(), peephole_terms.row(row));
    reference::add_to(grad.input, row, dx.data());
    reference::add_to(grad.c0, row, dc.data());
  }
  add_rows(style, grad.peephole, peephole_terms.view());
}

}  // namespace seqparity::selftest
