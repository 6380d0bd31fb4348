#pragma once

#include <array>

#include "core/view.h"

// One layer of PyTorch's nn.GRU or nn.LSTM, in one or both directions, on its tensors where they lie. Nothing
// is validated here. With G gates, and P the width of a hidden row, which is H without a projection:

namespace seqparity::cpu {

/// Of one direction. Also their gradients.
template <class T>
struct ModuleParameters {
  T* weight_ih = nullptr;  ///< [G*H, I]
  T* weight_hh = nullptr;  ///< [G*H, P]
  T* bias_ih = nullptr;    ///< [G*H]; optional, but only together with bias_hh
  T* bias_hh = nullptr;
  T* weight_hr = nullptr;  ///< [P, H]; optional
};

template <class T>
struct ModuleLayer {
  Index gates = 0;  ///< 3 for a GRU, 4 for an LSTM.
  Index directions = 1;
  Index input_width = 0, width = 0, hidden_width = 0;
  Index steps = 0, sequences = 0;
  bool batch_first = false;
  /// [steps], as in a PackedSequence. Without them, every sequence has all steps.
  const Index* batch_sizes = nullptr;
  int threads = 1;

  const T* input = nullptr;  ///< [rows, I]
  const T* h0 = nullptr;     ///< [directions, sequences, P]; optional
  const T* c0 = nullptr;     ///< [directions, sequences, H]; optional
  std::array<ModuleParameters<const T>, 2> parameters;

  T* output = nullptr;  ///< [rows, directions * P]
  T* h_n = nullptr;     ///< Like h0. Backward does without the final states.
  T* c_n = nullptr;
  /// For backward; optional. [directions, rows, K*H], where K is 4 in a GRU, 5 in an LSTM and 6 with a
  /// projection.
  T* kept = nullptr;
};

/// All are optional, and the results are overwritten.
template <class T>
struct ModuleGradients {
  const T* output = nullptr;
  const T* h_n = nullptr;
  const T* c_n = nullptr;

  T* input = nullptr;
  T* h0 = nullptr;
  T* c0 = nullptr;
  std::array<ModuleParameters<T>, 2> parameters;
};

template <class T>
void module_forward(const ModuleLayer<T>& layer);
template <class T>
void module_backward(const ModuleLayer<T>& layer, const ModuleGradients<T>& gradients);

}  // namespace seqparity::cpu
