#pragma once

#include "activation.h"
#include "view.h"

namespace seqparity {

/// Backward of SeqConcat, with the conventions of GruGradients.
template <class T>
struct SeqConcatGradients {
  Matrix<const T> output;

  Matrix<T> left;
  Matrix<T> right;
  Vector<T> bias;

  bool accumulate = false;
};

/// Output sequence s is left's s followed by right's s; then the bias is added, then the activation applied.
/// With neither, the values are exact copies.
template <class T>
struct SeqConcat {
  using Scalar = T;
  using Gradients = SeqConcatGradients<T>;

  Matrix<const T> left;   ///< [L, D]
  Offsets left_offsets;   ///< [N+1]
  Matrix<const T> right;  ///< [R, D]
  Offsets right_offsets;  ///< [N+1]
  Vector<const T> bias;   ///< [D]; optional

  Activation activation = Activation::identity;

  Matrix<T> output;              ///< [L+R, D]
  Vector<Index> output_offsets;  ///< [N+1]; optional. The sum of the two offsets.
};

}  // namespace seqparity
