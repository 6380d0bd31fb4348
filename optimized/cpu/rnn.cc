#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/parameters.h"

namespace seqparity::optimized {
namespace {

/// Backward needs only `hidden`, which the caller keeps.
template <class T>
struct RnnSaved {
  StepActivation<T> activation;
};

template <class T>
void rnn_forward(const Engine<T>& engine, const Rnn<T>& layer, Saved* saved, int threads) {
  const Routines<T>& simd = routines<T>();
  const Index width = layer.hidden.columns();
  const auto activation = with_parameters<T>(layer.activation, layer.activation_alpha, layer.activation_beta);
  Workspace workspace;
  const Factor<T> weight = engine.prepare(forward_factor(layer.weight), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, layer.reverse, {width, 1, 2}, threads);
  const LayerInput<T> input(engine, layer, width, recurrence, workspace, threads);
  if (saved != nullptr) SavedAccess::reuse<RnnSaved<T>>(*saved).activation = activation;

  const SlotRows<T> hidden = recurrence.shared(width);
  const SlotRows<T> sums = recurrence.own(width);
  recurrence.run({{hidden, layer.h0, layer.final_hidden}}, [&](Turn<T>& turn) {
    const RnnStep<T> step = {.activation = activation,
                             .input = input.at(turn),
                             .sums = turn.now(sums),
                             .next = turn.next(hidden),
                             .hidden = grid_of(layer.hidden)};
    turn.expect(input.rows(), 0, 1);
    turn.expect({step.hidden}, 0, 1);
    turn.meet();
    turn.multiply(turn.now(hidden), weight, turn.now(sums));
    simd.rnn(turn, step);
  });
}

template <class T>
void rnn_backward(const Engine<T>& engine, const Rnn<T>& layer, const Saved& saved,
                  const RnnGradients<T>& grad, int threads) {
  const Routines<T>& simd = routines<T>();
  const StepActivation<T> activation = SavedAccess::read<RnnSaved<T>>(saved).activation;
  const Index width = layer.hidden.columns();
  Workspace workspace;
  const Factor<T> weight = engine.prepare(backward_factor(layer.weight, width), workspace, threads);
  Recurrence<T> recurrence(engine, workspace, layer.offsets, !layer.reverse, {width, 1, 3}, threads);
  const LayerInputGradients<T> input(engine, layer, grad, 1, width, workspace, threads);
  const Grid<const T> upstream = workspace.or_zeros(grad.hidden, width);

  const SlotRows<T> carry = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(width);
  recurrence.run({{carry, grad.final_hidden, grad.h0, grad.accumulate}}, [&](Turn<T>& turn) {
    const RnnStepBackward<T> step = {.activation = activation,
                                     .hidden = grid_of(layer.hidden),
                                     .upstream = upstream,
                                     .carry = turn.now(carry),
                                     .d_sums = turn.now(d_sums),
                                     .d_gates = input.gates()};
    simd.rnn_backward(turn, step);
    turn.expect_next({step.hidden}, 0, 1);
    turn.expect_next({upstream}, 0, 1);
    turn.expect_next({input.gates()}, 0, 1);
    turn.meet();
    turn.multiply(step.d_sums, weight, turn.now(carry));
  });

  start_sums(grad.accumulate, grad.weight, grad.bias);
  const RowSource<T> previous =
      previous_rows<T>(layer.offsets, layer.reverse, layer.hidden, layer.h0, workspace);
  engine.add({layer.hidden.rows(), previous, input.gates(), width, grad.weight, grad.bias.data()}, workspace,
             threads);
  input.finish();
}

}  // namespace

template <class T>
Kernel<Rnn<T>> rnn_kernel(const Engine<T>& engine) {
  return {[&engine](const Rnn<T>& layer, Saved* saved, const Options& options) {
            rnn_forward(engine, layer, saved, options.threads);
          },
          [&engine](const Rnn<T>& layer, const Saved& saved, const RnnGradients<T>& grad,
                    const Options& options) { rnn_backward(engine, layer, saved, grad, options.threads); }};
}

template Kernel<Rnn<float>> rnn_kernel(const Engine<float>&);
template Kernel<Rnn<double>> rnn_kernel(const Engine<double>&);

}  // namespace seqparity::optimized
