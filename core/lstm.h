#pragma once

#include <optional>

#include "activation.h"
#include "view.h"

namespace seqparity {

/// Backward of Lstm, with the conventions of GruGradients.
template <class T>
struct LstmGradients {
  Matrix<const T> hidden;
  Matrix<const T> cell;
  Matrix<const T> final_hidden;
  Matrix<const T> final_cell;

  Matrix<T> input;
  Matrix<T> input_weight;  ///< Only if the layer has an input_weight.
  Matrix<T> weight;
  Vector<T> bias;
  Vector<T> peephole;
  Matrix<T> h0;
  Matrix<T> c0;

  bool accumulate = false;

  Matrix<T> projection_weight;  ///< Only if the layer has one.
};

/// LstmStep along each sequence, with x = input @ input_weight + bias + h' @ weight.
template <class T>
struct Lstm {
  using Scalar = T;
  using Gradients = LstmGradients<T>;

  Offsets offsets;               ///< [N+1]
  Matrix<const T> input;         ///< [T, 4D] in blocks g, i, f, o; or [T, I] with an input_weight
  Matrix<const T> input_weight;  ///< [I, 4D]; absent means the identity
  Matrix<const T> weight;        ///< [D, 4D]
  Vector<const T> bias;          ///< [4D]; optional
  Vector<const T> peephole;      ///< [3D] in blocks i, f, o; optional
  Matrix<const T> h0;            ///< [N, D]; optional
  Matrix<const T> c0;            ///< [N, D]; optional

  bool reverse = false;  ///< Run each sequence from its last row. Outputs stay on their input's row.
  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;
  Activation state_activation = Activation::tanh;

  Matrix<T> hidden;        ///< [T, D]
  Matrix<T> cell;          ///< [T, D]; optional
  Matrix<T> final_hidden;  ///< [N, D]; optional. The last h computed, or h0 for an empty sequence.
  Matrix<T> final_cell;    ///< [N, D]; optional

  /// [D, P]; optional. Each h is multiplied by it, so `hidden`, `h0` and `final_hidden` have P columns, and
  /// `weight` has P rows.
  Matrix<const T> projection_weight;

  // Only for an activation that has them. Unset means its default.
  std::optional<double> gate_activation_alpha;
  std::optional<double> gate_activation_beta;
  std::optional<double> activation_alpha;
  std::optional<double> activation_beta;
  std::optional<double> state_activation_alpha;
  std::optional<double> state_activation_beta;
};

}  // namespace seqparity
