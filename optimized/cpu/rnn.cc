#include "optimized/cpu/layer_input.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/parameters.h"

namespace seqparity::optimized {

template <class T>
void forward_pass(const Execution<T>& execution, const Rnn<T>& layer, T* /*kept*/) {
  const Routines<T>& simd = routines<T>();
  const Index width = layer.hidden.columns();
  const auto activation = form_of(layer);
  Workspace workspace;
  const Factor<T> weight =
      execution.engine.prepare(forward_factor(layer.weight), workspace, execution.threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, layer.reverse, {width, 1, 2});
  const LayerInput<T> input(execution, layer, width, recurrence, workspace);

  const SlotRows<T> hidden = recurrence.shared(width);
  const SlotRows<T> sums = recurrence.own(width);
  recurrence.run({{hidden, layer.h0, layer.final_hidden}}, [&](Turn<T>& turn) {
    const RnnStep<T> step = {.activation = activation,
                             .input = input.at(turn),
                             .sums = turn.now(sums),
                             .next = turn.next(hidden),
                             .hidden = execution.layout.hidden(layer.hidden)};
    turn.expect(input.rows(), 0, 1);
    turn.expect({step.hidden}, 0, 1);
    turn.meet();
    turn.multiply(turn.now(hidden), weight, turn.now(sums));
    simd.rnn(turn, step);
  });
}

template <class T>
void backward_pass(const Execution<T>& execution, const Rnn<T>& layer, const T* /*kept*/,
                   const RnnGradients<T>& grad) {
  const Routines<T>& simd = routines<T>();
  const StepActivation<T> activation = form_of(layer);
  const Index width = layer.hidden.columns();
  Workspace workspace;
  const Factor<T> weight =
      execution.engine.prepare(backward_factor(layer.weight, width), workspace, execution.threads);
  Recurrence<T> recurrence(execution, workspace, layer.offsets, !layer.reverse, {width, 1, 3});
  const LayerInputGradients<T> input(execution, layer, grad, 1, width, workspace);
  const Grid<const T> upstream = upstream_of(execution.layout, grad.hidden, width, workspace);

  const SlotRows<T> carry = recurrence.own(width);
  const SlotRows<T> d_sums = recurrence.shared(width);
  recurrence.run({{carry, grad.final_hidden, grad.h0, grad.accumulate}}, [&](Turn<T>& turn) {
    const RnnStepBackward<T> step = {.activation = activation,
                                     .hidden = execution.layout.hidden(layer.hidden),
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
  const RowSource<T> previous = previous_hidden(execution.layout, layer, workspace);
  execution.engine.add({layer.hidden.rows(), previous, input.gates(), width, grad.weight, grad.bias.data()},
                       workspace, execution.threads);
  input.finish();
}

template void forward_pass(const Execution<float>&, const Rnn<float>&, float*);
template void backward_pass(const Execution<float>&, const Rnn<float>&, const float*,
                            const RnnGradients<float>&);
template void forward_pass(const Execution<double>&, const Rnn<double>&, double*);
template void backward_pass(const Execution<double>&, const Rnn<double>&, const double*,
                            const RnnGradients<double>&);

}  // namespace seqparity::optimized
