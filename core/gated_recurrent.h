#pragma once

#include <vector>

#include "activation.h"
#include "options.h"
#include "saved.h"
#include "view.h"

namespace seqparity {

enum class Schedule {
  batch,     ///< Step by step over all sequences.
  sequence,  ///< One sequence after another.
};

/// Backward of GatedRecurrent, with the conventions of GruGradients.
template <class T>
struct GatedRecurrentGradients {
  Matrix<const T> hidden;

  Matrix<T> input;
  Vector<T> weight;
  Vector<T> bias;

  bool accumulate = false;
};

/// Gru with origin_mode false and Paddle's flat weight, as one call. GatedRecurrentLayer is the same layer as
/// an object that owns its parameters and its streaming state.
template <class T>
struct GatedRecurrent {
  using Scalar = T;
  using Gradients = GatedRecurrentGradients<T>;

  Offsets offsets;         ///< [N+1]
  Matrix<const T> input;   ///< [T, 3D] in blocks u, r, c
  Vector<const T> weight;  ///< [3*D*D]: Gru's gate_weight, then its state_weight
  Vector<const T> bias;    ///< [3D]; optional
  Vector<const T> state;   ///< [D]; optional. Turns streaming on: all rows chain as one sequence from here.

  bool reverse = false;  ///< Not while streaming.
  Schedule schedule = Schedule::batch;
  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;

  Matrix<T> hidden;       ///< [T, D]
  Vector<T> final_state;  ///< [D]; optional, and only while streaming
};

/// Paddle's layer object, for float and double. Its parameters start as zeros.
template <class T>
class GatedRecurrentLayer {
 public:
  struct Settings {
    bool reverse = false;
    Schedule schedule = Schedule::batch;
    Activation gate_activation = Activation::sigmoid;
    Activation activation = Activation::tanh;
    Options options;
  };

  GatedRecurrentLayer(const Kernels<T>& kernels, Index width, const Settings& settings = {});

  Vector<T> weight() { return weight_; }
  Vector<T> bias() { return bias_; }

  /// Zeroes the state and turns streaming on. Throws if the layer is reversed.
  void reset_state();
  /// Copies D values into the state and turns streaming on. Throws if the layer is reversed.
  void set_state(Vector<const T> state);
  /// Throws before streaming is on.
  std::vector<T> get_state() const;

  /// While streaming, sequence boundaries are ignored and the last row becomes the state.
  void forward(Offsets offsets, Matrix<const T> input, Matrix<T> hidden);
  /// For the last forward call, whose tensors must still be alive and unchanged. Throws while streaming.
  void backward(const GatedRecurrentGradients<T>& gradients) const;

 private:
  const Kernels<T>* kernels_;
  Index width_;
  Settings settings_;
  std::vector<T> weight_;
  std::vector<T> bias_;
  std::vector<T> state_;  ///< Empty until streaming is on.
  std::vector<T> next_state_;
  GatedRecurrent<T> last_call_;
  Saved saved_;
};

}  // namespace seqparity
