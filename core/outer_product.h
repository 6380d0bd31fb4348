#pragma once

#include "view.h"

namespace seqparity {

/// Backward of OuterProduct, with the conventions of GruGradients.
template <class T>
struct OuterProductGradients {
  Matrix<const T> output;

  Matrix<T> left;
  Matrix<T> right;

  bool accumulate = false;
};

/// output[b, i*K + j] = left[b, i] * right[b, j].
template <class T>
struct OuterProduct {
  using Scalar = T;
  using Gradients = OuterProductGradients<T>;

  Matrix<const T> left;   ///< [B, M]
  Matrix<const T> right;  ///< [B, K]

  Matrix<T> output;  ///< [B, M*K]
};

}  // namespace seqparity
