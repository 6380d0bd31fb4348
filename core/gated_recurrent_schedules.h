#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "core/kernels.h"

// gated_recurrent as calls of a backend's gru kernel: one for the batch or the stream, or one a sequence.

namespace seqparity {
namespace schedules {

/// The rows that one gru call covers.
class Part {
 public:
  template <class T>
  Part(const GatedRecurrent<T>& layer, Index index) {
    const bool whole = count(layer) == 1;
    first_ = whole ? 0 : layer.offsets[index];
    one_sequence_[1] = whole ? layer.input.rows() : layer.offsets[index + 1] - first_;
  }

  template <class T>
  static Index count(const GatedRecurrent<T>& layer) {
    if (layer.state || layer.schedule == Schedule::batch) return 1;
    return std::max<Index>(layer.offsets.size() - 1, 1);
  }

  template <class T>
  Matrix<T> of(Matrix<T> matrix) const {
    return matrix.slice(first_, one_sequence_[1]);
  }

  /// The result refers to this object.
  template <class T>
  Gru<T> as_gru(const GatedRecurrent<T>& layer) const {
    const Index width = layer.hidden.columns();
    Gru<T> gru;
    gru.offsets = layer.state || count(layer) > 1 ? Offsets(one_sequence_) : layer.offsets;
    gru.input = of(layer.input);
    use_flat_weight(gru, layer.weight.data(), width);
    gru.bias = layer.bias;
    if (layer.state) gru.h0 = {layer.state.data(), 1, width};
    gru.reverse = layer.reverse;
    gru.gate_activation = layer.gate_activation;
    gru.activation = layer.activation;
    gru.hidden = of(layer.hidden);
    if (layer.final_state) gru.final_hidden = {layer.final_state.data(), 1, width};
    return gru;
  }

 private:
  Index first_ = 0;
  std::array<Index, 2> one_sequence_{};
};

}  // namespace schedules

template <class T>
void run_forward(const Kernels<T>& kernels, const GatedRecurrent<T>& layer, Saved* saved,
                 const Options& options) {
  const Index parts = schedules::Part::count(layer);
  std::vector<Saved>* each = saved ? &SavedAccess::reuse<std::vector<Saved>>(*saved) : nullptr;
  if (each && std::ssize(*each) < parts) each->resize(parts);
  for (Index i = 0; i < parts; ++i) {
    const schedules::Part part(layer, i);
    kernels.gru.forward(part.as_gru(layer), each ? &(*each)[i] : nullptr, options);
  }
}

template <class T>
void run_backward(const Kernels<T>& kernels, const GatedRecurrent<T>& layer, const Saved& saved,
                  const GatedRecurrentGradients<T>& gradients, const Options& options) {
  const auto& each = SavedAccess::read<std::vector<Saved>>(saved);
  // One by one, sequences add to the parameter gradients. The first does too, so that the sign of a zero in
  // grad_input does not depend on a sequence's position.
  const bool adds = layer.schedule == Schedule::sequence;
  if (adds && !gradients.accumulate) {
    kernels.fill(gradients.input, T(0));
    for (const Vector<T>& sum : {gradients.weight, gradients.bias})
      kernels.fill({sum.data(), 1, sum.size()}, T(0));
  }
  for (Index i = 0; i < schedules::Part::count(layer); ++i) {
    const schedules::Part part(layer, i);
    GruGradients<T> gru;
    gru.hidden = part.of(gradients.hidden);
    gru.input = part.of(gradients.input);
    if (gradients.weight) use_flat_weight(gru, gradients.weight.data(), layer.hidden.columns());
    gru.bias = gradients.bias;
    gru.accumulate = gradients.accumulate || adds;
    kernels.gru.backward(part.as_gru(layer), each[i], gru, options);
  }
}

}  // namespace seqparity
