#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/parameters.h"

namespace seqparity::optimized {
namespace {

template <class T>
struct LstmSaved {
  Block gate_memory, cell_memory, unprojected_memory;
  Grid<T> gates;
  Grid<T> cells;        ///< Only if the layer has no `cell` output.
  Grid<T> unprojected;  ///< Only with a projection: the rows that it multiplies.
};

template <class T>
common::LstmForm<StepActivation<T>> form_of(const Lstm<T>& layer) {
  return {
      with_parameters<T>(layer.gate_activation, layer.gate_activation_alpha, layer.gate_activation_beta),
      with_parameters<T>(layer.activation, layer.activation_alpha, layer.activation_beta),
      with_parameters<T>(layer.state_activation, layer.state_activation_alpha, layer.state_activation_beta),
      layer.peephole.present()};
}

/// Multiplies each new hidden row by `projection_weight`. Without one, it takes no memory.
template <class T>
class LstmProjection {
 public:
  LstmProjection(const Engine<T>& engine, const Lstm<T>& layer, Recurrence<T>& recurrence,
                 Workspace& workspace, int threads)
      : hidden_(layer.hidden) {
    if (!layer.projection_weight) return;
    weight_ = engine.prepare(forward_factor(layer.projection_weight), workspace, threads);
    unprojected_ = recurrence.shared(layer.projection_weight.rows());
  }

  /// For the gates to fill.
  Grid<T> unprojected(const Turn<T>& turn) const { return turn.now(unprojected_); }

  /// Writes the product to `next` and to the layer's output.
  void apply(Turn<T>& turn, Grid<T> next) const {
    turn.meet();
    turn.multiply_one_block(turn.now(unprojected_), weight_, next);
    const Range own = turn.columns_of(hidden_.columns());
    for (Index slot = 0; slot < turn.slots; ++slot) {
      std::copy_n(next.row(slot) + own.begin, own.size(), hidden_.row(turn.rows[slot]) + own.begin);
    }
  }

 private:
  Matrix<T> hidden_;
  Factor<T> weight_;
  SlotRows<T> unprojected_;
};

/// Backward of LstmProjection.
template <class T>
class LstmProjectionGradients {
 public:
  LstmProjectionGradients(const Engine<T>& engine, const Lstm<T>& layer, const LstmGradients<T>& grad,
                          Recurrence<T>& recurrence, Workspace& workspace, int threads) {
    if (!layer.projection_weight) return;
    const Index columns = layer.hidden.columns();
    weight_ = engine.prepare(backward_factor(layer.projection_weight, columns), workspace, threads);
    upstream_ = workspace.or_zeros(grad.hidden, columns);
    d_projected_ = recurrence.shared(columns);
    d_unprojected_ = recurrence.own(layer.projection_weight.rows());
    if (grad.projection_weight) by_row_ = {workspace.take<T>(layer.hidden.size()), columns};
  }

  /// The gradient of this step's unprojected rows, from what later steps carry back and the upstream
  /// gradient.
  Grid<const T> apply(Turn<T>& turn, Grid<const T> carry) const {
    const Grid<T> d_projected = turn.now(d_projected_);
    const Range own = turn.columns_of(d_projected_.columns);
    for (Index slot = 0; slot < turn.slots; ++slot) {
      const Index row = turn.rows[slot];
      T* sum = d_projected.row(slot) + own.begin;
      std::copy_n(carry.row(slot) + own.begin, own.size(), sum);
      routines<T>().put(upstream_.row(row) + own.begin, own.size(), sum, true);
      if (by_row_) std::copy_n(sum, own.size(), by_row_.row(row) + own.begin);
    }
    turn.meet();
    turn.multiply(d_projected, weight_, turn.now(d_unprojected_));
    return turn.now(d_unprojected_);
  }

  /// The gradient of each projected row. Kept only if that of the weight is wanted.
  Grid<const T> by_row() const { return by_row_; }

 private:
  Factor<T> weight_;
  Grid<const T> upstream_;
  SlotRows<T> d_projected_, d_unprojected_;
  Grid<T> by_row_;
};

template <class T>
void lstm_forward(const Engine<T>& engine, const Lstm<T>& layer, Saved* saved, int threads) {
  const Routines<T>& simd = routines<T>();
  const Index width = layer.weight.columns() / 4;
  const Index size = layer.hidden.rows() * width;
  const bool projects = layer.projection_weight.present();
  const auto form = form_of(layer);
  Workspace workspace;
  const Factor<T> weight = engine.prepare(forward_factor(layer.weight), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, layer.reverse,
                           {width, 4, saved ? 10 : 5, layer.projection_weight.columns()}, threads);
  const LayerInput<T> input(engine, layer, 4 * width, recurrence, workspace, threads);
  const LstmProjection<T> projection(engine, layer, recurrence, workspace, threads);

  Grid<T> gates;
  Grid<T> cells = grid_of(layer.cell);
  Grid<T> unprojected = projects ? Grid<T>() : grid_of(layer.hidden);
  if (saved != nullptr) {
    LstmSaved<T>& state = SavedAccess::reuse<LstmSaved<T>>(*saved);
    gates = state.gates = {state.gate_memory.template reserve<T>(4 * size), 4 * width};
    if (!layer.cell) cells = state.cells = {state.cell_memory.template reserve<T>(size), width};
    if (projects)
      unprojected = state.unprojected = {state.unprojected_memory.template reserve<T>(size), width};
  }

  const SlotRows<T> hidden = recurrence.shared(layer.hidden.columns());
  const SlotRows<T> cell = recurrence.own(width);
  const SlotRows<T> sums = recurrence.own(4 * width);
  const auto run_step = [&](Turn<T>& turn) {
    const LstmSequenceStep<T> step = {.form = &form,
                                      .peephole = layer.peephole.data(),
                                      .input = input.at(turn),
                                      .sums = turn.now(sums),
                                      .cell = turn.now(cell),
                                      .next = projects ? projection.unprojected(turn) : turn.next(hidden),
                                      .hidden = unprojected,
                                      .cells = cells,
                                      .saved = gates};
    turn.expect(input.rows(), 0, 4);
    turn.expect({gates}, 0, 4);
    turn.expect({unprojected}, 0, 1);
    turn.expect({cells}, 0, 1);
    turn.meet();
    turn.multiply(turn.now(hidden), weight, turn.now(sums));
    simd.lstm(turn, step);
    if (projects) projection.apply(turn, turn.next(hidden));
  };
  recurrence.run({{hidden, layer.h0, layer.final_hidden}, {cell, layer.c0, layer.final_cell}}, run_step);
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
  const Index width = layer.weight.columns() / 4;
  const Index rows = layer.hidden.rows();
  const bool projects = layer.projection_weight.present();
  const auto form = form_of(layer);
  const Matrix<const T> cells = layer.cell ? layer.cell : Matrix<T>(kept.cells.data, rows, width);
  Workspace workspace;
  const Factor<T> weight = engine.prepare(backward_factor(layer.weight, width), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, !layer.reverse,
                           {width, 4, 10, layer.projection_weight.columns()}, threads);
  const LayerInputGradients<T> input(engine, layer, grad, 4, width, workspace, threads);
  const LstmProjectionGradients<T> projection(engine, layer, grad, recurrence, workspace, threads);
  const RowSource<T> previous_cells = previous_rows(layer.offsets, layer.reverse, cells, layer.c0, workspace);
  // A projection takes in grad_hidden before the gates do.
  const Grid<const T> upstream_hidden = workspace.or_zeros(projects ? Matrix<const T>() : grad.hidden, width);
  const Grid<const T> upstream_cell = workspace.or_zeros(grad.cell, width);

  const SlotRows<T> carry_hidden = recurrence.own(layer.hidden.columns());
  const SlotRows<T> carry_cell = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(4 * width);
  const auto run_step = [&](Turn<T>& turn) {
    const Grid<T> carry = turn.now(carry_hidden);
    const LstmSequenceStepBackward<T> step = {
        .form = &form,
        .peephole = layer.peephole.data(),
        .saved = kept.gates,
        .cells = grid_of(cells),
        .previous_cells = previous_cells,
        .upstream_hidden = upstream_hidden,
        .upstream_cell = upstream_cell,
        .carry_hidden = projects ? projection.apply(turn, carry) : Grid<const T>(carry),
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
    turn.multiply_one_block(step.d_sums, weight, carry);
  };
  recurrence.run({{carry_hidden, grad.final_hidden, grad.h0, grad.accumulate},
                  {carry_cell, grad.final_cell, grad.c0, grad.accumulate}},
                 run_step);

  start_sums(grad.accumulate, grad.weight, grad.bias, grad.peephole, grad.projection_weight);
  const RowSource<T> previous =
      previous_rows<T>(layer.offsets, layer.reverse, layer.hidden, layer.h0, workspace);
  engine.add({rows, previous, input.gates(), 4 * width, grad.weight, grad.bias.data()}, workspace, threads);
  if (grad.projection_weight) {
    engine.add(
        {rows, {kept.unprojected}, projection.by_row(), layer.hidden.columns(), grad.projection_weight},
        workspace, threads);
  }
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
