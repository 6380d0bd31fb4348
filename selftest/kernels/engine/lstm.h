#pragma once

#include "core/lstm.h"
#include "core/saved_access.h"
#include "selftest/kernels/engine/lstm_step.h"
#include "selftest/kernels/engine/projection.h"

namespace seqparity::selftest {

/// One row for each input row, or a single one in inference.
template <class T>
struct LstmTape {
  mutable CellTape<T> cells;  ///< Mutable for Defect::gates_overwritten.
  Table<T> previous;          ///< h'
};

template <class T>
void lstm_forward(const Style& style, const Lstm<T>& layer, Saved* saved) {
  const Index width = layer.weight.rows();
  const Index kept = saved != nullptr ? layer.input.rows() : 1;
  LstmTape<T> tape{{kept, width}, {kept, width}};
  const Cell<T> cell(style, layer);
  const Projection<T> projection(style, layer, 4 * width);
  const Packed<T> weight(layer.weight, false, style.tf32.forward);
  std::vector<T> h(width), c(width);

  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    if (layer.h0 || layer.c0 || style.defect != Defect::state_not_reset) {
      load_row(h.data(), layer.h0, s, width);
      load_row(c.data(), layer.c0, s, width);
    }
    for (Index t = 0; t < layer.offsets[s + 1] - layer.offsets[s]; ++t) {
      const Index row = reference::row_at(layer.offsets, s, t, layer.reverse);
      const Index slot = saved != nullptr ? row : 0;
      std::copy(h.begin(), h.end(), tape.previous.row(slot));
      std::copy(c.begin(), c.end(), tape.cells.previous.row(slot));
      T* sum = tape.cells.arguments.row(slot);
      projection.begin(sum, row);
      weight.add_product(style, sum, h.data());
      projection.finish(sum, 0, 4 * width);
      cell.forward(tape.cells, slot, h.data());
      std::copy_n(tape.cells.cell.row(slot), width, c.begin());
      store_row(layer.hidden, row, h.data());
      store_row(layer.cell, row, c.data());
    }
    store_row(layer.final_hidden, s, h.data());
    store_row(layer.final_cell, s, c.data());
  }
  if (saved != nullptr) SavedAccess::reuse<LstmTape<T>>(*saved) = std::move(tape);
}

template <class T>
void lstm_backward(const Style& style, const Lstm<T>& layer, const Saved& saved,
                   const LstmGradients<T>& grad) {
  const Arithmetic<T> math(style);
  const Index width = layer.weight.rows();
  const auto& tape = SavedAccess::read<LstmTape<T>>(saved);
  const Cell<T> cell(style, layer);
  const Packed<T> weight(layer.weight, true, style.tf32.backward);
  Table<T> gates(layer.input.rows(), 4 * width);
  Table<T> peephole_terms(layer.input.rows(), 3 * width);
  std::vector<T> dh(width), dc(width);

  reference::clear_unless(grad.accumulate, grad.input, grad.input_weight, grad.weight, grad.bias,
                          grad.peephole, grad.h0, grad.c0);
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    const auto row_at = [&](Index t) { return reference::row_at(layer.offsets, s, t, layer.reverse); };
    const Index last = layer.offsets[s + 1] - layer.offsets[s] - 1;
    load_row(dh.data(), grad.final_hidden, s, width);
    load_row(dc.data(), grad.final_cell, s, width);
    for (Index t = last; t >= 0; --t) {
      const Index row = row_at(t);
      if (t == last || !style.upstream_first) math.add_row(dh.data(), grad.hidden, row);
      math.add_row(dc.data(), grad.cell, row);
      cell.backward(tape.cells, row, dh.data(), dc.data(), gates.row(row), peephole_terms.row(row));
      std::fill(dh.begin(), dh.end(), T(0));
      if (t > 0 && style.upstream_first) math.add_row(dh.data(), grad.hidden, row_at(t - 1));
      weight.add_product(style, dh.data(), gates.row(row));
      math.store(dh.data(), width);
    }
    reference::add_to(grad.h0, s, dh.data());
    reference::add_to(grad.c0, s, dc.data());
  }

  add_weight_gradient(style, grad.weight, tape.previous.view(), gates.view());
  add_rows(style, grad.peephole, peephole_terms.view());
  project_backward(style, layer, grad, gates.view());
  if (style.defect == Defect::gates_overwritten) tape.cells.gates = std::move(gates);
}

}  // namespace seqparity::selftest
