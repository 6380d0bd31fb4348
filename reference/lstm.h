#pragma once

#include "core/lstm.h"
#include "core/saved_access.h"
#include "reference/lstm_step.h"

namespace seqparity::reference {

template <class T>
void lstm_forward(const Lstm<T>& layer, Saved* saved, const Options& /*options*/) {
  const Index width = layer.weight.rows();
  std::vector<LstmCell<T>> steps(saved != nullptr ? layer.input.rows() : 0);
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    Row<T> h = read_row(layer.h0, s, width);
    Row<T> c = read_row(layer.c0, s, width);
    for (Index t = 0; t < layer.offsets[s + 1] - layer.offsets[s]; ++t) {
      const Index row = row_at(layer.offsets, s, t, layer.reverse);
      Row<T> x = projected_input(layer, row, 4 * width);
      add_product(x.data(), h.data(), layer.weight);
      LstmCell<T> step = lstm_cell(layer, x, c);
      h = step.hidden;
      c = step.cell;
      write_row(layer.hidden, row, h);
      write_row(layer.cell, row, c);
      if (saved != nullptr) steps[row] = std::move(step);
    }
    write_row(layer.final_hidden, s, h);
    write_row(layer.final_cell, s, c);
  }
  if (saved != nullptr) SavedAccess::reuse<std::vector<LstmCell<T>>>(*saved) = std::move(steps);
}

template <class T>
void lstm_backward(const Lstm<T>& layer, const Saved& saved, const LstmGradients<T>& grad,
                   const Options& /*options*/) {
  const Index width = layer.weight.rows();
  const auto& steps = SavedAccess::read<std::vector<LstmCell<T>>>(saved);
  clear_unless(grad.accumulate, grad.input, grad.input_weight, grad.weight, grad.bias, grad.peephole, grad.h0,
               grad.c0);
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    const Row<T> h0 = read_row(layer.h0, s, width);
    Row<T> dh = read_row(grad.final_hidden, s, width);
    Row<T> dc = read_row(grad.final_cell, s, width);
    for (Index t = layer.offsets[s + 1] - layer.offsets[s] - 1; t >= 0; --t) {
      const Index row = row_at(layer.offsets, s, t, layer.reverse);
      const Row<T>& previous = t == 0 ? h0 : steps[row_at(layer.offsets, s, t - 1, layer.reverse)].hidden;
      add_from(dh, grad.hidden, row);
      add_from(dc, grad.cell, row);
      const Row<T> dx = lstm_cell_backward(layer, steps[row], dh, dc, grad.peephole);
      dh.assign(width, T(0));
      add_transposed_product(dh.data(), dx.data(), layer.weight);
      add_outer_product(grad.weight, previous.data(), dx.data());
      add_input_gradients(layer, grad, row, dx);
    }
    add_to(grad.h0, s, dh.data());
    add_to(grad.c0, s, dc.data());
  }
}

}  // namespace seqparity::reference
