#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/parameters.h"

namespace seqparity::optimized {
namespace {

/// What forward keeps for backward, by row. V is T or const T.
template <class V>
struct LstmKept {
  template <class T>
  LstmKept(const Lstm<T>& layer, V* values) : cells(grid_of(layer.cell)) {
    if (values == nullptr) return;
    const Index width = layer.weight.columns() / 4;
    const auto next = [&](Index columns) {
      return Grid<V>{std::exchange(values, values + layer.hidden.rows() * columns), columns};
    };
    gates = next(4 * width);
    if (!layer.cell) cells = next(width);
    if (layer.projection_weight) unprojected = next(width);
  }

  Grid<V> gates;
  Grid<V> cells;        ///< The layer's `cell` output, if it has one.
  Grid<V> unprojected;  ///< Only with a projection: the rows that it multiplies.
};

/// Multiplies each new hidden row by `projection_weight`. Without one, it takes no memory.
template <class T>
class LstmProjection {
 public:
  LstmProjection(const Execution<T>& execution, const Lstm<T>& layer, Recurrence<T>& recurrence,
                 Workspace& workspace)
      : hidden_(execution.layout.hidden(layer.hidden)) {
    if (!layer.projection_weight) return;
    weight_ = execution.engine.prepare(forward_factor(layer.projection_weight), workspace, execution.threads);
    unprojected_ = recurrence.shared(layer.projection_weight.rows());
  }

  /// For the gates to fill.
  Grid<T> unprojected(const Turn<T>& turn) const { return turn.now(unprojected_); }

  /// Writes the product to `next` and to the layer's output.
  void apply(Turn<T>& turn, Grid<T> next) const {
    turn.meet();
    turn.multiply_one_block(turn.now(unprojected_), weight_, next);
    const Range own = turn.columns_of(weight_.columns());
    for (Index slot = 0; slot < turn.slots; ++slot) {
      std::copy_n(next.row(slot) + own.begin, own.size(), hidden_.row(turn.rows[slot]) + own.begin);
    }
  }

 private:
  Grid<T> hidden_;
  Factor<T> weight_;
  SlotRows<T> unprojected_;
};

/// Backward of LstmProjection.
template <class T>
class LstmProjectionGradients {
 public:
  LstmProjectionGradients(const Execution<T>& execution, const Lstm<T>& layer, const LstmGradients<T>& grad,
                          Recurrence<T>& recurrence, Workspace& workspace) {
    if (!layer.projection_weight) return;
    const Index columns = layer.hidden.columns();
    weight_ = execution.engine.prepare(backward_factor(layer.projection_weight, columns), workspace,
                                       execution.threads);
    upstream_ = upstream_of(execution.layout, grad.hidden, columns, workspace);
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
void add_peephole_gradient(Grid<const T> d_gates, Index all_rows, Grid<const T> cells, RowSource<T> previous,
                           Vector<T> gradient, Workspace& workspace, int threads) {
  const Routines<T>& simd = routines<T>();
  const Index width = gradient.size() / 3;
  threads = threads_worth(kElementCost * static_cast<double>(all_rows * gradient.size()), threads);
  sum_by_chunks(all_rows, gradient, workspace, threads, [&](Range rows, T* sums) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      simd.add_products(d_gates.row(row) + width, previous.row(row), width, sums);
      simd.add_products(d_gates.row(row) + 2 * width, previous.row(row), width, sums + width);
      simd.add_products(d_gates.row(row) + 3 * width, cells.row(row), width, sums + 2 * width);
    }
  });
}

}  // namespace

template <class T>
Index kept_size(const Lstm<T>& layer) {
  const Index blocks = 4 + (layer.cell ? 0 : 1) + (layer.projection_weight ? 1 : 0);
  return layer.hidden.rows() * blocks * (layer.weight.columns() / 4);
}

template <class T>
void forward_pass(const Execution<T>& execution, const Lstm<T>& layer, T* kept) {
  const Routines<T>& simd = routines<T>();
  const Index width = layer.weight.columns() / 4;
  const bool projects = layer.projection_weight.present();
  const auto form = form_of(layer);
  Workspace workspace;
  const Factor<T> weight =
      execution.engine.prepare(forward_factor(layer.weight), workspace, execution.threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, layer.reverse,
                           {width, 4, kept ? 10 : 5, layer.projection_weight.columns()});
  const LayerInput<T> input(execution, layer, 4 * width, recurrence, workspace);
  const LstmProjection<T> projection(execution, layer, recurrence, workspace);

  const LstmKept<T> saved(layer, kept);
  const Grid<T> unprojected = projects ? saved.unprojected : execution.layout.hidden(layer.hidden);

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
                                      .cells = saved.cells,
                                      .saved = saved.gates};
    turn.expect(input.rows(), 0, 4);
    turn.expect({saved.gates}, 0, 4);
    turn.expect({unprojected}, 0, 1);
    turn.expect({saved.cells}, 0, 1);
    turn.meet();
    turn.multiply(turn.now(hidden), weight, turn.now(sums));
    simd.lstm(turn, step);
    if (projects) projection.apply(turn, turn.next(hidden));
  };
  recurrence.run({{hidden, layer.h0, layer.final_hidden}, {cell, layer.c0, layer.final_cell}}, run_step);
}

template <class T>
void backward_pass(const Execution<T>& execution, const Lstm<T>& layer, const T* kept,
                   const LstmGradients<T>& grad) {
  const Engine<T>& engine = execution.engine;
  const int threads = execution.threads;
  const Routines<T>& simd = routines<T>();
  const LstmKept<const T> saved(layer, kept);
  const Index width = layer.weight.columns() / 4;
  const Index rows = layer.hidden.rows();
  const bool projects = layer.projection_weight.present();
  const auto form = form_of(layer);
  Workspace workspace;
  const Factor<T> weight = engine.prepare(backward_factor(layer.weight, width), workspace, threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, !layer.reverse,
                           {width, 4, 10, layer.projection_weight.columns()});
  const LayerInputGradients<T> input(execution, layer, grad, 4, width, workspace);
  const LstmProjectionGradients<T> projection(execution, layer, grad, recurrence, workspace);
  const RowSource<T> previous_cells =
      previous_rows({layer.offsets, layer.reverse, execution.layout}, saved.cells,
                    workspace.or_zeros(layer.c0, width), workspace);
  // A projection takes in grad_hidden before the gates do.
  const Grid<const T> upstream_hidden =
      upstream_of(execution.layout, projects ? Matrix<const T>() : grad.hidden, width, workspace);
  const Grid<const T> upstream_cell = workspace.or_zeros(grad.cell, width);

  const SlotRows<T> carry_hidden = recurrence.own(layer.hidden.columns());
  const SlotRows<T> carry_cell = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(4 * width);
  const auto run_step = [&](Turn<T>& turn) {
    const Grid<T> carry = turn.now(carry_hidden);
    const LstmSequenceStepBackward<T> step = {
        .form = &form,
        .peephole = layer.peephole.data(),
        .saved = saved.gates,
        .cells = saved.cells,
        .previous_cells = previous_cells,
        .upstream_hidden = upstream_hidden,
        .upstream_cell = upstream_cell,
        .carry_hidden = projects ? projection.apply(turn, carry) : Grid<const T>(carry),
        .carry_cell = turn.now(carry_cell),
        .d_sums = turn.now(d_sums),
        .d_gates = input.gates()};
    simd.lstm_backward(turn, step);
    turn.expect_next({saved.gates}, 0, 4);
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
  const RowSource<T> previous = previous_hidden(execution.layout, layer, workspace);
  engine.add({rows, previous, input.gates(), 4 * width, grad.weight, grad.bias.data()}, workspace, threads);
  if (grad.projection_weight) {
    engine.add(
        {rows, {saved.unprojected}, projection.by_row(), layer.hidden.columns(), grad.projection_weight},
        workspace, threads);
  }
  if (grad.peephole) {
    add_peephole_gradient<T>(input.gates(), rows, saved.cells, previous_cells, grad.peephole, workspace,
                             threads);
  }
  input.finish();
}

template Index kept_size(const Lstm<float>&);
template void forward_pass(const Execution<float>&, const Lstm<float>&, float*);
template void backward_pass(const Execution<float>&, const Lstm<float>&, const float*,
                            const LstmGradients<float>&);
template Index kept_size(const Lstm<double>&);
template void forward_pass(const Execution<double>&, const Lstm<double>&, double*);
template void backward_pass(const Execution<double>&, const Lstm<double>&, const double*,
                            const LstmGradients<double>&);

}  // namespace seqparity::optimized
