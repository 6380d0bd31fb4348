#pragma once

#include <optional>

#include "activation.h"
#include "view.h"

namespace seqparity {

/// Backward of Gru. Every tensor is optional: an absent upstream gradient is zero, and an absent result is
/// not computed. Each has the shape of the tensor it is named after.
template <class T>
struct GruGradients {
  Matrix<const T> hidden;
  Matrix<const T> final_hidden;

  Matrix<T> input;
  Matrix<T> input_weight;  ///< Only if the layer has an input_weight.
  Matrix<T> gate_weight;
  Matrix<T> state_weight;
  Vector<T> bias;
  Vector<T> state_bias;  ///< Only with linear_before_reset.
  Matrix<T> h0;

  bool accumulate = false;  ///< Add to the results instead of overwriting them.
};

/// With h' the previous step's h, G the gate activation and A the activation:
///
///     a      = input @ input_weight + bias
///     [u, r] = G(a_ur + h' @ gate_weight)
///     c      = A(a_c + (r * h') @ state_weight)                  linear_before_reset = false
///     c      = A(a_c + r * (h' @ state_weight + state_bias))     linear_before_reset = true
///     h      = (1 - u) * h' + u * c                              origin_mode = false
///     h      = u * h' + (1 - u) * c                              origin_mode = true
template <class T>
struct Gru {
  using Scalar = T;
  using Gradients = GruGradients<T>;

  Offsets offsets;               ///< [N+1]
  Matrix<const T> input;         ///< [T, 3D] in blocks u, r, c; or [T, I] with an input_weight
  Matrix<const T> input_weight;  ///< [I, 3D]; absent means the identity
  Matrix<const T> gate_weight;   ///< [D, 2D] in blocks u, r
  Matrix<const T> state_weight;  ///< [D, D]
  Vector<const T> bias;          ///< [3D]; optional
  Vector<const T> state_bias;    ///< [D]; optional, and only with linear_before_reset
  Matrix<const T> h0;            ///< [N, D] in the caller's order of sequences; optional

  bool reverse = false;  ///< Run each sequence from its last row. Outputs stay on their input's row.
  bool origin_mode = false;
  bool linear_before_reset = false;
  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;

  Matrix<T> hidden;        ///< [T, D]
  Matrix<T> final_hidden;  ///< [N, D]; optional. The last h computed, or h0 for an empty sequence.

  // Paddle's intermediates, all optional, with rows in the order of sequence_to_batch().
  Matrix<T> batch_gate;               ///< [T, 3D]: u, r, c after activation
  Matrix<T> batch_reset_hidden_prev;  ///< [T, D]: r * h'
  Matrix<T> batch_hidden;             ///< [T, D]

  // Only for an activation that has them. Unset means its default.
  std::optional<double> gate_activation_alpha;
  std::optional<double> gate_activation_beta;
  std::optional<double> activation_alpha;
  std::optional<double> activation_beta;
};

/// Points the two recurrent weights of a Gru or GruGradients into Paddle's one buffer of 3*D*D values, which
/// holds gate_weight and then state_weight. Nothing is copied.
template <class GruOrGradients, class T>
void use_flat_weight(GruOrGradients& target, T* weight, Index width) {
  target.gate_weight = {weight, width, 2 * width};
  target.state_weight = {weight + 2 * width * width, width, width};
}

}  // namespace seqparity
