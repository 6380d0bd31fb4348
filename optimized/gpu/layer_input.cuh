#pragma once

#include "optimized/gpu/launch.cuh"
#include "optimized/gpu/sums.h"

// The input side of gru and lstm: the optional projection and the bias, and their gradients.

namespace seqparity::gpu {

template <class T>
struct GateInputs {
  const T* projected;
  const T* bias;

  /// Element `i` of the projected input, which is in column `column`.
  SEQPARITY_DEVICE T at(Index i, Index column) const { return projected[i] + or_zero(bias, column); }
};

template <class Layer, class T = typename Layer::Scalar>
GateInputs<T> gate_inputs(Queue& queue, const Layer& layer) {
  if (!layer.input_weight) return {layer.input.data(), layer.bias.data()};
  const Index rows = layer.input.rows();
  const Index depth = layer.input.columns();
  const Index columns = layer.input_weight.columns();
  T* projected = queue.scratch<T>(rows * columns);
  multiply<T>(
      queue,
      {rows, columns, depth, {layer.input.data(), depth}, {layer.input_weight.data(), columns}, projected},
      depth, false);
  return {projected, layer.bias.data()};
}

/// Where a backward program puts the gradient of the projected input.
template <class T>
struct GateGradients {
  T* gates;
  T* input;  ///< grad_input, if it is wanted and there is no projection.
  Index columns;
  Index accumulate;

  SEQPARITY_DEVICE void set(Index i, T value) const {
    gates[i] = value;
    put(input, i, value, accumulate != 0);
  }

  Operand<T> operand() const { return {gates, columns}; }
};

template <class Layer, class T = typename Layer::Scalar>
GateGradients<T> gate_gradients(Queue& queue, const Layer& layer, const typename Layer::Gradients& grad,
                                Index blocks) {
  return {queue.scratch<T>(blocks * layer.hidden.size()), layer.input_weight ? nullptr : grad.input.data(),
          blocks * layer.hidden.columns(), grad.accumulate};
}

/// The gradients of the bias and of the projection's two operands, once the program has run.
template <class Layer, class T = typename Layer::Scalar>
void finish_input_gradients(Queue& queue, const Layer& layer, const typename Layer::Gradients& grad,
                            const GateGradients<T>& d) {
  const Index rows = layer.input.rows();
  const Index inputs = layer.input.columns();
  sum_rows<T>(queue, rows, d.operand(), {}, grad.bias, grad.accumulate);
  if (!layer.input_weight) return;
  sum_outer_products<T>(queue, rows, {layer.input.data(), inputs}, d.operand(), grad.input_weight,
                        grad.accumulate);
  multiply<T>(
      queue,
      {rows, inputs, d.columns, d.operand(), {layer.input_weight.data(), d.columns, true}, grad.input.data()},
      layer.hidden.columns(), grad.accumulate);
}

}  // namespace seqparity::gpu
