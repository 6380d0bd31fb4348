#pragma once

#include "core/lstm_step.h"
#include "core/options.h"
#include "core/saved.h"
#include "reference/activation.h"
#include "reference/rows.h"

namespace seqparity::reference {

template <class T>
struct LstmCell {
  Row<T> gates;     ///< g, i, f, o
  Row<T> previous;  ///< c'
  Row<T> cell;
  Row<T> squashed;  ///< S(cell)
  Row<T> hidden;
};

/// One row of LstmStep. `layer` is an LstmStep or an Lstm, and gives the peephole and the activations.
template <class Layer, class T>
LstmCell<T> lstm_cell(const Layer& layer, const Row<T>& x, const Row<T>& previous) {
  const auto width = std::ssize(previous);
  LstmCell<T> step{x, previous, Row<T>(width), Row<T>(width), Row<T>(width)};
  const auto gate = [&](Index block, Index j, const T& seen) {
    T sum = x[block * width + j];
    if (layer.peephole) sum += layer.peephole[(block - 1) * width + j] * seen;
    return step.gates[block * width + j] = activate(layer.gate_activation, sum);
  };
  for (Index j = 0; j < width; ++j) {
    const T g = step.gates[j] = activate(layer.activation, x[j]);
    const T i = gate(1, j, previous[j]);
    const T f = gate(2, j, previous[j]);
    step.cell[j] = g * i + f * previous[j];
    const T o = gate(3, j, step.cell[j]);
    step.squashed[j] = activate(layer.state_activation, step.cell[j]);
    step.hidden[j] = o * step.squashed[j];
  }
  return step;
}

/// Returns the gradient of x, turns dc into the gradient of c', and adds to grad_peephole.
template <class Layer, class T>
Row<T> lstm_cell_backward(const Layer& layer, const LstmCell<T>& step, const Row<T>& dh, Row<T>& dc,
                          Vector<T> grad_peephole) {
  const auto width = std::ssize(dh);
  const T* g = step.gates.data();
  const T* i = g + width;
  const T* f = i + width;
  const T* o = f + width;
  const Vector<const T>& p = layer.peephole;
  Row<T> dx(4 * width);
  for (Index j = 0; j < width; ++j) {
    const T d_o = dx[3 * width + j] = dh[j] * step.squashed[j] * slope(layer.gate_activation, o[j]);
    dc[j] += dh[j] * o[j] * slope(layer.state_activation, step.squashed[j]);
    if (p) dc[j] += d_o * p[2 * width + j];

    dx[j] = dc[j] * i[j] * slope(layer.activation, g[j]);
    const T d_i = dx[width + j] = dc[j] * g[j] * slope(layer.gate_activation, i[j]);
    const T d_f = dx[2 * width + j] = dc[j] * step.previous[j] * slope(layer.gate_activation, f[j]);
    dc[j] *= f[j];
    if (p) dc[j] += d_i * p[j] + d_f * p[width + j];

    if (!grad_peephole) continue;
    grad_peephole[j] += d_i * step.previous[j];
    grad_peephole[width + j] += d_f * step.previous[j];
    grad_peephole[2 * width + j] += d_o * step.cell[j];
  }
  return dx;
}

template <class T>
LstmCell<T> lstm_step_row(const LstmStep<T>& layer, Index row) {
  const Index width = layer.c0.columns();
  return lstm_cell(layer, read_row(layer.input, row, 4 * width), read_row(layer.c0, row, width));
}

template <class T>
void lstm_step_forward(const LstmStep<T>& layer, Saved* /*saved*/, const Options& /*options*/) {
  for (Index row = 0; row < layer.c0.rows(); ++row) {
    const LstmCell<T> step = lstm_step_row(layer, row);
    write_row(layer.hidden, row, step.hidden);
    write_row(layer.cell, row, step.cell);
  }
}

template <class T>
void lstm_step_backward(const LstmStep<T>& layer, const Saved& /*saved*/, const LstmStepGradients<T>& grad,
                        const Options& /*options*/) {
  const Index width = layer.c0.columns();
  clear_unless(grad.accumulate, grad.input, grad.c0, grad.peephole);
  for (Index row = 0; row < layer.c0.rows(); ++row) {
    Row<T> dc = read_row(grad.cell, row, width);
    const Row<T> dx = lstm_cell_backward(layer, lstm_step_row(layer, row), read_row(grad.hidden, row, width),
                                         dc, grad.peephole);
    add_to(grad.input, row, dx.data());
    add_to(grad.c0, row, dc.data());
  }
}

}  // namespace seqparity::reference
