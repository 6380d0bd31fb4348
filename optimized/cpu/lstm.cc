#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"

namespace seqparity::optimized {
namespace {

template <class T>
struct LstmSaved {
  Block gate_memory, cell_memory;
  Grid<T> gates;
  Grid<T> cells;  ///< Only if the layer has no `cell` output.
};

template <class T>
void lstm_forward(const Engine<T>& engine, const Lstm<T>& layer, Saved* saved, int threads) {
  const Routines<T>& simd = routines<T>();
  const Index width = layer.hidden.columns();
  Workspace workspace;
  const Factor<T> weight = engine.prepare(forward_factor(layer.weight), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, layer.reverse, {width, 4, saved ? 10 : 5},
                           threads);
  const LayerInput<T> input(engine, layer, 4 * width, recurrence, workspace, threads);

  Grid<T> gates;
  Grid<T> cells = grid_of(layer.cell);
  if (saved != nullptr) {
    LstmSaved<T>& state = SavedAccess::reuse<LstmSaved<T>>(*saved);
    gates = state.gates = {state.gate_memory.template reserve<T>(4 * layer.hidden.size()), 4 * width};
    if (!layer.cell)
      cells = state.cells = {state.cell_memory.template reserve<T>(layer.hidden.size()), width};
  }

  const SlotRows<T> hidden = recurrence.shared(width);
  const SlotRows<T> cell = recurrence.own(width);
  const SlotRows<T> sums = recurrence.own(4 * width);
  recurrence.run({{hidden, layer.h0, layer.final_hidden}, {cell, layer.c0, layer.final_cell}},
                 [&](Turn<T>& turn) {
                   const LstmSequenceStep<T> step = {.layer = &layer,
                                                     .input = input.at(turn),
                                                     .sums = turn.now(sums),
                                                     .cell = turn.now(cell),
                                                     .next = turn.next(hidden),
                                                     .cells = cells,
                                                     .saved = gates};
                   turn.expect(input.rows(), 0, 4);
                   turn.expect({gates}, 0, 4);
                   turn.expect({grid_of(layer.hidden)}, 0, 1);
                   turn.expect({cells}, 0, 1);
                   turn.meet();
                   turn.multiply(turn.now(hidden), weight, turn.now(sums));
                   simd.lstm(turn, step);
                 });
}

template <class T>
void add_peephole_gradient(Grid<const T> d_gates, Matrix<const T> cells, RowSource<T> previous,
                           Vector<T> gradient, Workspace& workspace, int threads) {
  const Routines<T>& simd = routines<T>();
  const Index width = cells.columns();
  threads = threads_worth(3 * kElementCost * static_cast<double>(cells.size()), threads);
  sum_by_chunks(cells.rows(), gradient, workspace, threads, [&](Range rows, T* sums) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      simd.add_products(d_gates.row(row) + width, previous.row(row), width, sums);
      simd.add_products(d_gates.row(row) + 2 * width, previous.row(row), width, sums + width);
      simd.add_products(d_gates.row(row) + 3 * width, cells.row(row), width, sums + 2 * width);
    }
  });
}

template <class T>
void lstm_backward(const Engine<T>& engine, const Lstm<T>& layer, const Saved& saved,
                   const LstmGradients<T>& grad, int threads) {
  const Routines<T>& simd = routines<T>();
  const LstmSaved<T>& kept = SavedAccess::read<LstmSaved<T>>(saved);
  const Index width = layer.hidden.columns();
  const Index rows = layer.hidden.rows();
  const Matrix<const T> cells = layer.cell ? layer.cell : Matrix<T>(kept.cells.data, rows, width);
  Workspace workspace;
  const Factor<T> weight = engine.prepare(backward_factor(layer.weight, width), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, !layer.reverse, {width, 4, 10}, threads);
  const LayerInputGradients<T> input(engine, layer, grad, 4 * width, workspace, threads);
  const RowSource<T> previous_cells = previous_rows(layer.offsets, layer.reverse, cells, layer.c0, workspace);
  const Grid<const T> upstream_hidden = workspace.or_zeros(grad.hidden, width);
  const Grid<const T> upstream_cell = workspace.or_zeros(grad.cell, width);

  const SlotRows<T> carry_hidden = recurrence.own(width);
  const SlotRows<T> carry_cell = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(4 * width);
  recurrence.run({{carry_hidden, grad.final_hidden, grad.h0, grad.accumulate},
                  {carry_cell, grad.final_cell, grad.c0, grad.accumulate}},
                 [&](Turn<T>& turn) {
                   const LstmSequenceStepBackward<T> step = {.layer = &layer,
                                                             .saved = kept.gates,
                                                             .cells = grid_of(cells),
                                                             .previous_cells = previous_cells,
                                                             .upstream_hidden = upstream_hidden,
                                                             .upstream_cell = upstream_cell,
                                                             .carry_hidden = turn.now(carry_hidden),
                                                             .carry_cell = turn.now(carry_cell),
                                                             .d_sums = turn.now(d_sums),
                                                             .d_gates = input.gates()};
                   simd.lstm_backward(turn, step);
                   turn.expect_next({kept.gates}, 0, 4);
                   turn.expect_next({input.gates()}, 0, 4);
                   turn.expect_next(previous_cells, 0, 1);
                   turn.expect_next({upstream_hidden}, 0, 1);
                   turn.expect_next({upstream_cell}, 0, 1);
                   turn.meet();
                   turn.multiply(step.d_sums, weight, turn.now(carry_hidden));
                 });

  start_sums(grad.accumulate, grad.weight, grad.bias, grad.peephole);
  const RowSource<T> previous =
      previous_rows<T>(layer.offsets, layer.reverse, layer.hidden, layer.h0, workspace);
  engine.add({rows, previous, input.gates(), 4 * width, grad.weight, grad.bias.data()}, workspace, threads);
  if (grad.peephole) {
    add_peephole_gradient<T>(input.gates(), cells, previous_cells, grad.peephole, workspace, threads);
  }
  input.finish();
}

}  // namespace

template <class T>
Kernel<Lstm<T>> lstm_kernel(const Engine<T>& engine) {
  return {[&engine](const Lstm<T>& layer, Saved* saved, const Options& options) {
            lstm_forward(engine, layer, saved, options.threads);
          },
          [&engine](const Lstm<T>& layer, const Saved& saved, const LstmGradients<T>& grad,
                    const Options& options) { lstm_backward(engine, layer, saved, grad, options.threads); }};
}

template Kernel<Lstm<float>> lstm_kernel(const Engine<float>&);
template Kernel<Lstm<double>> lstm_kernel(const Engine<double>&);

}  // namespace seqparity::optimized
