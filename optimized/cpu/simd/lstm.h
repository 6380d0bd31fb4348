#pragma once

#include "optimized/common/lstm.h"
#include "optimized/cpu/simd/step.h"
#include "optimized/cpu/simd/writer.h"

// The gates of lstm and of lstm_step.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// What all rows of an Lstm or an LstmStep have in common, and access to their four blocks.
template <class T, class A>
struct LstmBlocks {
  using Gates = common::LstmGates<Pack<T>>;

  template <class At>
  SEQPARITY_FORMULA common::Peephole<Pack<T>> peephole(At at) const {
    if (!form.peephole) return {Pack<T>(0), Pack<T>(0), Pack<T>(0)};
    return {at.get(weights), at.get(weights + width), at.get(weights + 2 * width)};
  }

  template <class At>
  SEQPARITY_FORMULA Gates get(At at, const T* row) const {
    return {at.get(row), at.get(row + width), at.get(row + 2 * width), at.get(row + 3 * width)};
  }

  template <class At>
  SEQPARITY_FORMULA Gates scan(At at, const T* row) const {
    return {at.scan(row), at.scan(row + width), at.scan(row + 2 * width), at.scan(row + 3 * width)};
  }

  template <class At>
  SEQPARITY_FORMULA void put(At at, T* row, const Gates& gates, bool add = false) const {
    at.put(row, gates.g, add);
    at.put(row + width, gates.i, add);
    at.put(row + 2 * width, gates.f, add);
    at.put(row + 3 * width, gates.o, add);
  }

  static SEQPARITY_FORMULA Gates sum(const Gates& a, const Gates& b) {
    return {a.g + b.g, a.i + b.i, a.f + b.f, a.o + b.o};
  }

  common::LstmForm<A> form;
  const T* weights;
  Index width;
};

/// Calls run(blocks). The usual activations get a call in which they are constants.
template <class T, class A, class Run>
SEQPARITY_FORMULA void with_blocks(const LstmBlocks<T, A>& blocks, const Run& run) {
  const common::LstmForm<A>& form = blocks.form;
  if (common::kind_of(form.gate) != Activation::sigmoid || common::kind_of(form.input) != Activation::tanh ||
      common::kind_of(form.state) != Activation::tanh) {
    return run(blocks);
  }
  run(LstmBlocks<T, Activation>{{Activation::sigmoid, Activation::tanh, Activation::tanh, form.peephole},
                                blocks.weights,
                                blocks.width});
}

template <class T>
SEQPARITY_FORMULA LstmBlocks<T, Activation> blocks_of(const LstmStep<T>& layer) {
  return {{layer.gate_activation, layer.activation, layer.state_activation, layer.peephole.present()},
          layer.peephole.data(),
          layer.hidden.columns()};
}

/// In two sweeps, because the processor cannot overlap a chain of two activations with its neighbours.
template <class T>
void lstm(const Step& step, const LstmSequenceStep<T>& arguments) {
  const LstmSequenceStep<T> lstm = arguments;  // Or the compiler would load them again after every store.
  const LstmBlocks<T, StepActivation<T>> given = {*lstm.form, lstm.peephole, step.width};
  with_blocks(given, [&](const auto blocks) SEQPARITY_INLINED {
    const auto x = [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
      const auto a = blocks.sum(blocks.get(at, lstm.input.of(slot, row)), blocks.get(at, lstm.input.bias));
      return blocks.sum(a, blocks.get(at, lstm.sums.row(slot)));
    };
    for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
      const auto now =
          common::lstm_cell(blocks.form, x(slot, row, at), blocks.peephole(at), at.get(lstm.cell.row(slot)));
      at.set(lstm.cell.row(slot), now.cell);
      if (!lstm.saved) return;
      at.set(lstm.saved.row(row), now.gates.g);
      at.set(lstm.saved.row(row) + blocks.width, now.gates.i);
      at.set(lstm.saved.row(row) + 2 * blocks.width, now.gates.f);
    });
    for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
      const Pack<T> c = at.get(lstm.cell.row(slot));
      const Pack<T> o = common::lstm_gate(blocks.form, x(slot, row, at).o, blocks.peephole(at).o, c);
      const Pack<T> h = common::lstm_hidden(blocks.form, o, c);
      at.set(lstm.next.row(slot), h);
      if (lstm.hidden) at.set(lstm.hidden.row(row), h);
      if (lstm.cells) at.set(lstm.cells.row(row), c);
      if (lstm.saved) at.set(lstm.saved.row(row) + 3 * blocks.width, o);
    });
  });
}

template <class T>
void lstm_backward(const Step& step, const LstmSequenceStepBackward<T>& arguments) {
  const LstmSequenceStepBackward<T> lstm = arguments;
  const LstmBlocks<T, StepActivation<T>> given = {*lstm.form, lstm.peephole, step.width};
  with_blocks(given, [&](const auto blocks) SEQPARITY_INLINED {
    for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED {
      const common::LstmCell<Pack<T>> cell = {blocks.get(at, lstm.saved.row(row)),
                                              at.get(lstm.previous_cells.row(row)),
                                              at.get(lstm.cells.row(row))};
      const Pack<T> dh = at.get(lstm.carry_hidden.row(slot)) + at.get(lstm.upstream_hidden.row(row));
      const Pack<T> dc = at.get(lstm.carry_cell.row(slot)) + at.get(lstm.upstream_cell.row(row));
      const auto d = common::lstm_cell_backward(blocks.form, cell, blocks.peephole(at), dh, dc);
      at.set(lstm.carry_cell.row(slot), d.previous);
      blocks.put(at, lstm.d_sums.row(slot), d.x);
      blocks.put(at, lstm.d_gates.row(row), d.x);
    });
  });
}

template <class T>
void lstm_step(const LstmStep<T>& layer, Range rows) {
  Writer<T> cells = row_writer(layer.cell, rows);
  Writer<T> hiddens = row_writer(layer.hidden, rows);
  with_blocks(blocks_of(layer), [&](const auto blocks) SEQPARITY_INLINED {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* x = layer.input.row(row);
      const T* previous = layer.c0.row(row);
      T* cell = cells.next();
      T* hidden = hiddens.next();
      for_columns<T>({0, blocks.width}, [&](auto at) SEQPARITY_INLINED {
        at.look_ahead(x);
        at.look_ahead(x + blocks.width);
        at.set(
            cell,
            common::lstm_cell(blocks.form, blocks.get(at, x), blocks.peephole(at), at.scan(previous)).cell);
      });
      for_columns<T>({0, blocks.width}, [&](auto at) SEQPARITY_INLINED {
        at.look_ahead(x + 2 * blocks.width);
        const Pack<T> c = at.get(cell);
        const Pack<T> o =
            common::lstm_gate(blocks.form, at.scan(x + 3 * blocks.width), blocks.peephole(at).o, c);
        at.set(hidden, common::lstm_hidden(blocks.form, o, c));
      });
      cells.advance(blocks.width);
      hiddens.advance(blocks.width);
    }
  });
}

/// Computes the gates again, with the same bits: that is cheaper than storing and loading them.
template <class T>
void lstm_step_backward(const LstmStepBackward<T>& call, Range rows) {
  const bool accumulate = call.gradients->accumulate;
  T* sums = call.peephole_sums;
  Writer<T> d_inputs = row_writer(call.gradients->input, rows, accumulate);
  Writer<T> d_cells = row_writer(call.gradients->c0, rows, accumulate);
  with_blocks(blocks_of(*call.layer), [&](const auto blocks) SEQPARITY_INLINED {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* input = call.layer->input.row(row);
      const T* previous = call.layer->c0.row(row);
      const T* cell = call.layer->cell.row(row);
      const T* dh = call.upstream_hidden.row(row);
      const T* dc = call.upstream_cell.row(row);
      T* d_input = d_inputs.next();
      T* d_previous = d_cells.next();
      for_columns<T>({0, blocks.width}, [&](auto at) SEQPARITY_INLINED {
        const auto peephole = blocks.peephole(at);
        const auto x = blocks.scan(at, input);
        auto now = common::lstm_cell(blocks.form, x, peephole, at.scan(previous));
        // With the stored cell, no activation has to wait for another.
        now.cell = at.scan(cell);
        now.gates.o = common::lstm_gate(blocks.form, x.o, peephole.o, now.cell);
        const auto d = common::lstm_cell_backward(blocks.form, now, peephole, at.scan(dh), at.scan(dc));
        if (d_input) blocks.put(at, d_input, d.x, accumulate);
        if (d_previous) at.put(d_previous, d.previous, accumulate);
        if (!sums) return;
        at.set(sums, mul_add(d.x.i, now.previous, at.get(sums)));
        at.set(sums + blocks.width, mul_add(d.x.f, now.previous, at.get(sums + blocks.width)));
        at.set(sums + 2 * blocks.width, mul_add(d.x.o, now.cell, at.get(sums + 2 * blocks.width)));
      });
      d_inputs.advance(4 * blocks.width);
      d_cells.advance(blocks.width);
    }
  });
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
