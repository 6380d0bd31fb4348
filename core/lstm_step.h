#pragma once

#include "activation.h"
#include "view.h"

namespace seqparity {

/// Backward of LstmStep, with the conventions of GruGradients.
template <class T>
struct LstmStepGradients {
  Matrix<const T> hidden;
  Matrix<const T> cell;

  Matrix<T> input;
  Matrix<T> c0;
  Vector<T> peephole;

  bool accumulate = false;
};

/// With G the gate activation, A the activation and S the state activation:
///
///     g = A(x_g)    i = G(x_i + p_i * c0)    f = G(x_f + p_f * c0)
///     cell = g * i + f * c0
///     hidden = G(x_o + p_o * cell) * S(cell)
template <class T>
struct LstmStep {
  using Scalar = T;
  using Gradients = LstmStepGradients<T>;

  Matrix<const T> input;     ///< [B, 4D] in blocks g, i, f, o
  Matrix<const T> c0;        ///< [B, D]
  Vector<const T> peephole;  ///< [3D] in blocks i, f, o; optional

  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;
  Activation state_activation = Activation::tanh;

  Matrix<T> hidden;  ///< [B, D]
  Matrix<T> cell;    ///< [B, D]
};

}  // namespace seqparity
