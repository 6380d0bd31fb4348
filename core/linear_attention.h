#pragma once

#include <optional>

#include "view.h"

namespace seqparity {

/// Backward of LinearAttention, with the conventions of GruGradients.
template <class T>
struct LinearAttentionGradients {
  Matrix<const T> output;
  Matrix<const T> final_state;

  Matrix<T> key;
  Matrix<T> query;
  Matrix<T> value;
  Matrix<T> decay;  ///< Only if the layer has a decay.
  Matrix<T> beta;   ///< Only if the layer has a beta.
  Matrix<T> initial_state;

  bool accumulate = false;
};

/// A gated linear recurrence. Each of H key heads has R states S of K by V, and G queries. A step is:
///
///     S = exp(decay) * S
///     u = beta * (value - key @ S)        without beta, u = value
///     S = S + outer(key, u)
///     output = (scale * query) @ S
template <class T>
struct LinearAttention {
  using Scalar = T;
  using Gradients = LinearAttentionGradients<T>;

  Offsets offsets;                ///< [N+1]
  Matrix<const T> key;            ///< [T, H*K]
  Matrix<const T> query;          ///< [T, H*G*K]
  Matrix<const T> value;          ///< [T, H*R*V]
  Matrix<const T> decay;          ///< [T, H*R], or [T, H*R*K] with decay_per_key; optional
  Matrix<const T> beta;           ///< [T, H*R]; optional
  Matrix<const T> initial_state;  ///< [N, H*R*K*V]; optional

  int key_heads = 1;              ///< H
  int values_per_key = 1;         ///< R
  int queries_per_key = 1;        ///< G. R and G may not both be above 1.
  bool decay_per_key = false;     ///< Each of the K rows of a state has its own decay.
  bool normalize = false;         ///< Each key and query x first becomes x / sqrt(sum(x * x) + epsilon).
  std::optional<double> scale;    ///< Unset means 1 / sqrt(K).
  std::optional<double> epsilon;  ///< Unset means 1e-6.

  Matrix<T> output;  ///< [T, H*R*G*V]
  /// [N, H*R*K*V]; optional. In inference it may be the very memory of `initial_state`.
  Matrix<T> final_state;
};

}  // namespace seqparity
