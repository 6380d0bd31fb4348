#pragma once

namespace seqparity {

/// The exact functions, with no clamps. Every recurrent layer takes the first four, and seq_concat those up
/// to `reciprocal`. In rnn, gru and lstm, a backend may also have `softsign` and those from `affine` on.
enum class Activation {
  identity,
  sigmoid,
  tanh,
  relu,              ///< Slope 0 at 0; relu(NaN) is NaN.
  softmax,           ///< Over each row.
  sequence_softmax,  ///< Over each output sequence; the width must be 1.
  brelu,             ///< clamp(x, 0, 24), with slope 0 at both ends.
  stanh,             ///< 1.7159 tanh(2x/3).
  softrelu,          ///< log(1 + e^x).
  softsign,          ///< x / (1 + |x|).
  abs,               ///< Slope 0 at 0.
  square,
  exponential,
  log,
  sqrt,
  reciprocal,
  affine,            ///< alpha x + beta; by default 1 and 0.
  leaky_relu,        ///< alpha x below 0; by default 0.01.
  thresholded_relu,  ///< 0 below alpha; by default 1.
  scaled_tanh,       ///< alpha tanh(beta x); by default 1 and 1.
  hard_sigmoid,      ///< clamp(alpha x + beta, 0, 1); by default 0.2 and 0.5.
  elu,               ///< alpha (e^x - 1) below 0; by default 1.
  softplus,          ///< ONNX's name for softrelu.
};

}  // namespace seqparity
