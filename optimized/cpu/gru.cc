#include "core/sequence_to_batch.h"
#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/parameters.h"

namespace seqparity::optimized {
namespace {

template <class T>
void write_intermediates(const Gru<T>& layer, Grid<const T> saved, Workspace& workspace) {
  thread_local BatchLayout layout;
  sequence_to_batch(layer.offsets, layer.reverse, layout);
  const Index width = layer.hidden.columns();
  const RowSource<T> previous = previous_hidden({}, layer, workspace);
  for (Index i = 0; i < layer.hidden.rows(); ++i) {
    const Index row = layout.batch_rows[i];
    if (layer.batch_hidden) std::copy_n(layer.hidden.row(row), width, layer.batch_hidden.row(i));
    if (layer.batch_gate) std::copy_n(saved.row(row), 3 * width, layer.batch_gate.row(i));
    if (!layer.batch_reset_hidden_prev) continue;
    const T* r = saved.row(row) + width;
    std::transform(r, r + width, previous.row(row), layer.batch_reset_hidden_prev.row(i), std::multiplies());
  }
}

}  // namespace

/// Rows as in GruStep::saved.
template <class T>
Index kept_size(const Gru<T>& layer) {
  return 4 * layer.hidden.size();
}

template <class T>
void forward_pass(const Execution<T>& execution, const Gru<T>& layer, T* kept) {
  const Engine<T>& engine = execution.engine;
  const int threads = execution.threads;
  const Routines<T>& simd = routines<T>();
  const Index width = layer.hidden.columns();
  const auto form = form_of(layer);
  Workspace workspace;
  const Factor<T> gate_weight = engine.prepare(forward_factor(layer.gate_weight), workspace, threads);
  const Factor<T> state_weight = engine.prepare(forward_factor(layer.state_weight), workspace, threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, layer.reverse, {width, 3, kept ? 8 : 4});
  const LayerInput<T> input(execution, layer, 3 * width, recurrence, workspace);
  const T* state_bias = workspace.or_zeros(layer.state_bias, width);

  const bool needs_gates = layer.batch_gate || layer.batch_reset_hidden_prev;
  if (kept == nullptr && needs_gates) kept = workspace.take<T>(kept_size(layer));
  const Grid<T> saved = kept ? Grid<T>{kept, 4 * width} : Grid<T>{};

  const SlotRows<T> hidden = recurrence.shared(width);
  const SlotRows<T> reset = recurrence.shared(width);
  const SlotRows<T> gate_sums = recurrence.own(2 * width);
  const SlotRows<T> state_sums = recurrence.own(width);
  recurrence.run({{hidden, layer.h0, layer.final_hidden}}, [&](Turn<T>& turn) {
    const GruStep<T> step = {.form = &form,
                             .input = input.at(turn),
                             .state_bias = state_bias,
                             .gate_sums = turn.now(gate_sums),
                             .state_sums = turn.now(state_sums),
                             .previous = turn.now(hidden),
                             .reset = turn.now(reset),
                             .next = turn.next(hidden),
                             .hidden = execution.layout.hidden(layer.hidden),
                             .saved = saved};
    turn.expect(input.rows(), 0, 2);
    turn.expect({saved}, 0, 2);
    turn.meet();
    turn.multiply(step.previous, gate_weight, step.gate_sums);
    simd.gru_gates(turn, step);
    turn.expect(input.rows(), 2, 1);
    turn.expect({step.hidden}, 0, 1);
    turn.expect({saved}, 2, 2);
    if (!layer.linear_before_reset) turn.meet();
    turn.multiply(turn.now(layer.linear_before_reset ? hidden : reset), state_weight, turn.now(state_sums));
    simd.gru_output(turn, step);
  });

  if (needs_gates || layer.batch_hidden) write_intermediates<T>(layer, saved, workspace);
}

template <class T>
void backward_pass(const Execution<T>& execution, const Gru<T>& layer, const T* kept,
                   const GruGradients<T>& grad) {
  const Engine<T>& engine = execution.engine;
  const int threads = execution.threads;
  const Routines<T>& simd = routines<T>();
  const Index width = layer.hidden.columns();
  const Grid<const T> saved = {kept, 4 * width};
  const Index rows = layer.hidden.rows();
  const bool linear = layer.linear_before_reset;
  const auto form = form_of(layer);
  Workspace workspace;
  const Factor<T> gate_weight = engine.prepare(backward_factor(layer.gate_weight, width), workspace, threads);
  const Factor<T> state_weight =
      engine.prepare(backward_factor(layer.state_weight, width), workspace, threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, !layer.reverse, {width, 3, 8});
  const LayerInputGradients<T> input(execution, layer, grad, 3, width, workspace);
  const RowSource<T> previous = previous_hidden(execution.layout, layer, workspace);
  const Grid<const T> upstream = upstream_of(execution.layout, grad.hidden, width, workspace);
  const Grid<T> d_linear = linear ? Grid<T>{workspace.take<T>(rows * width), width} : Grid<T>{};

  const SlotRows<T> carry = recurrence.own(width);
  const SlotRows<T> d_reset = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(3 * width);
  recurrence.run({{carry, grad.final_hidden, grad.h0, grad.accumulate}}, [&](Turn<T>& turn) {
    const GruStepBackward<T> step = {.form = &form,
                                     .saved = saved,
                                     .previous = previous,
                                     .upstream = upstream,
                                     .carry = turn.now(carry),
                                     .d_reset = turn.now(d_reset),
                                     .d_sums = turn.now(d_sums),
                                     .d_gates = input.gates(),
                                     .d_linear = d_linear};
    simd.gru_output_backward(turn, step);
    turn.expect_next({input.gates()}, 0, 3);
    turn.meet();
    turn.multiply(step.d_sums.from_column(2 * width), state_weight, turn.now(linear ? carry : d_reset),
                  linear);
    if (!linear) {
      simd.gru_reset_backward(turn, step);
      turn.meet();
    }
    turn.expect_next({saved}, 0, linear ? 4 : 3);
    turn.expect_next(previous, 0, 1);
    turn.expect_next({upstream}, 0, 1);
    turn.expect_next({d_linear}, 0, 1);
    turn.multiply(step.d_sums, gate_weight, step.carry, true);
  });

  start_sums(grad.accumulate, grad.gate_weight, grad.state_weight, grad.bias, grad.state_bias);
  const auto add = [&](RowSource<T> left, Grid<const T> right, Index columns, Matrix<T> weight, T* bias) {
    engine.add({rows, left, right, columns, weight, bias}, workspace, threads);
  };
  const Grid<const T> d_candidate = input.gates().from_column(2 * width);
  T* candidate_bias = grad.bias ? grad.bias.data() + 2 * width : nullptr;
  add(previous, input.gates(), 2 * width, grad.gate_weight, grad.bias.data());
  if (linear) {
    add(previous, d_linear, width, grad.state_weight, grad.state_bias.data());
    add({}, d_candidate, width, {}, candidate_bias);
  } else {
    add({saved.from_column(3 * width)}, d_candidate, width, grad.state_weight, candidate_bias);
  }
  input.finish();
}

template Index kept_size(const Gru<float>&);
template void forward_pass(const Execution<float>&, const Gru<float>&, float*);
template void backward_pass(const Execution<float>&, const Gru<float>&, const float*,
                            const GruGradients<float>&);
template Index kept_size(const Gru<double>&);
template void forward_pass(const Execution<double>&, const Gru<double>&, double*);
template void backward_pass(const Execution<double>&, const Gru<double>&, const double*,
                            const GruGradients<double>&);

}  // namespace seqparity::optimized
