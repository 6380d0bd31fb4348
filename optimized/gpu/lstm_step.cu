#include "optimized/gpu/layers.h"
#include "optimized/gpu/lstm_gates.cuh"
#include "optimized/gpu/sums.h"

namespace seqparity::gpu {
namespace {

template <class T>
struct StepInputs {
  LstmAttributes<T> attributes;
  const T *input, *c0;
  Index width;

  explicit StepInputs(const LstmStep<T>& layer)
      : attributes(layer), input(layer.input.data()), c0(layer.c0.data()), width(layer.c0.columns()) {}

  SEQPARITY_DEVICE common::LstmCell<T> cell(Index row, Index j) const {
    return common::lstm_cell(attributes.form(),
                             get_gates([&](int block) { return input[(4 * row + block) * width + j]; }),
                             attributes.peephole(j, width), c0[row * width + j]);
  }
};

template <class T>
struct StepForward {
  StepInputs<T> from;
  T *hidden, *cell;

  SEQPARITY_DEVICE void operator()(Index row, Index j) const {
    const auto now = from.cell(row, j);
    cell[row * from.width + j] = now.cell;
    hidden[row * from.width + j] = common::lstm_hidden(from.attributes.form(), now.gates.o, now.cell);
  }
};

/// Computes the gates again, with the same bits, so forward saves nothing.
template <class T>
struct StepBackward {
  StepInputs<T> from;
  const T *upstream_hidden, *upstream_cell;
  T *d_input, *d_c0;
  bool accumulate;
  T* d_gates;  ///< For grad_peephole; optional.

  SEQPARITY_DEVICE void operator()(Index row, Index j) const {
    const Index i = row * from.width + j;
    const auto d = common::lstm_cell_backward(from.attributes.form(), from.cell(row, j),
                                              from.attributes.peephole(j, from.width),
                                              or_zero(upstream_hidden, i), or_zero(upstream_cell, i));
    put(d_c0, i, d.previous, accumulate);
    set_gates(d.x, [&](int block, T gradient) {
      put(d_input, (4 * row + block) * from.width + j, gradient, accumulate);
      put(d_gates, (4 * row + block) * from.width + j, gradient);
    });
  }
};

template <class T>
void lstm_step_forward(Queue& queue, const LstmStep<T>& layer, Saved* /*saved*/) {
  for_each(queue.stream(), layer.c0.rows(), layer.c0.columns(),
           StepForward<T>{StepInputs<T>(layer), layer.hidden.data(), layer.cell.data()});
}

template <class T>
void lstm_step_backward(Queue& queue, const LstmStep<T>& layer, const Saved& /*saved*/,
                        const LstmStepGradients<T>& grad) {
  T* d_gates = grad.peephole ? queue.scratch<T>(layer.input.size()) : nullptr;
  for_each(queue.stream(), layer.c0.rows(), layer.c0.columns(),
           StepBackward<T>{StepInputs<T>(layer), grad.hidden.data(), grad.cell.data(), grad.input.data(),
                           grad.c0.data(), grad.accumulate, d_gates});
  sum_peephole<T>(queue, layer.c0.rows(), {d_gates, layer.input.columns()}, layer.c0.data(),
                  layer.cell.data(), grad.peephole, grad.accumulate);
}

}  // namespace

template <class T>
Enqueue<LstmStep<T>> enqueue_lstm_step() {
  return {lstm_step_forward<T>, lstm_step_backward<T>};
}

template Enqueue<LstmStep<float>> enqueue_lstm_step();
template Enqueue<LstmStep<double>> enqueue_lstm_step();

}  // namespace seqparity::gpu
