#pragma once

#include <optional>

#include "activation.h"
#include "view.h"

namespace seqparity {

/// Backward of Rnn, with the conventions of GruGradients.
template <class T>
struct RnnGradients {
  Matrix<const T> hidden;
  Matrix<const T> final_hidden;

  Matrix<T> input;
  Matrix<T> input_weight;  ///< Only if the layer has an input_weight.
  Matrix<T> weight;
  Vector<T> bias;
  Matrix<T> h0;

  bool accumulate = false;
};

/// With h' the previous step's h and A the activation:
///
///     h = A(input @ input_weight + bias + h' @ weight)
template <class T>
struct Rnn {
  using Scalar = T;
  using Gradients = RnnGradients<T>;

  Offsets offsets;               ///< [N+1]
  Matrix<const T> input;         ///< [T, D]; or [T, I] with an input_weight
  Matrix<const T> input_weight;  ///< [I, D]; absent means the identity
  Matrix<const T> weight;        ///< [D, D]
  Vector<const T> bias;          ///< [D]; optional
  Matrix<const T> h0;            ///< [N, D]; optional

  bool reverse = false;  ///< Run each sequence from its last row. Outputs stay on their input's row.
  Activation activation = Activation::tanh;
  // Only for an activation that has them. Unset means its default.
  std::optional<double> activation_alpha;
  std::optional<double> activation_beta;

  Matrix<T> hidden;        ///< [T, D]
  Matrix<T> final_hidden;  ///< [N, D]; optional. The last h computed, or h0 for an empty sequence.
};

}  // namespace seqparity
