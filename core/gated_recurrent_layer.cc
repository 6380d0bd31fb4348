#include "core/layers.h"
#include "core/shape.h"
#include "core/text.h"

namespace seqparity {

template <class T>
GatedRecurrentLayer<T>::GatedRecurrentLayer(const Kernels<T>& kernels, Index width, const Settings& settings)
    : kernels_(&kernels), width_(width), settings_(settings) {
  if (width < 1) throw Error(text("gated_recurrent: the width must be at least 1, but is ", width));
  weight_.resize(element_count({3, width, width}));
  bias_.resize(3 * width);
}

template <class T>
void GatedRecurrentLayer<T>::reset_state() {
  const std::vector<T> zeros(width_);
  set_state(zeros);
}

template <class T>
void GatedRecurrentLayer<T>::set_state(Vector<const T> state) {
  if (settings_.reverse) throw Error("gated_recurrent: a stream cannot run in reverse");
  if (state.size() != width_) {
    throw Error(text("gated_recurrent: state has ", state.size(), " values, but the width is ", width_));
  }
  if (state.data() == nullptr) {
    throw Error(text("gated_recurrent: state has a null pointer, but its shape is ", width_));
  }
  state_.assign(state.begin(), state.end());
  next_state_.resize(width_);
}

template <class T>
std::vector<T> GatedRecurrentLayer<T>::get_state() const {
  if (state_.empty()) throw Error("gated_recurrent: there is no state before reset_state() or set_state()");
  return state_;
}

template <class T>
void GatedRecurrentLayer<T>::forward(Offsets offsets, Matrix<const T> input, Matrix<T> hidden) {
  GatedRecurrent<T> call{.offsets = offsets,
                         .input = input,
                         .weight = weight_,
                         .bias = bias_,
                         .reverse = settings_.reverse,
                         .schedule = settings_.schedule,
                         .gate_activation = settings_.gate_activation,
                         .activation = settings_.activation,
                         .hidden = hidden};
  if (state_.empty()) {
    seqparity::forward(*kernels_, call, &saved_, settings_.options);
    last_call_ = call;
    return;
  }
  call.state = state_;
  call.final_state = next_state_;
  seqparity::forward(*kernels_, call, nullptr, settings_.options);
  state_.swap(next_state_);
}

template <class T>
void GatedRecurrentLayer<T>::backward(const GatedRecurrentGradients<T>& gradients) const {
  if (!state_.empty()) {
    throw Error("gated_recurrent: a stream has no backward; for gradients through chunks, use gru with h0");
  }
  if (!last_call_.input) throw Error("gated_recurrent: backward needs a forward call first");
  seqparity::backward(*kernels_, last_call_, saved_, gradients, settings_.options);
}

template class GatedRecurrentLayer<float>;
template class GatedRecurrentLayer<double>;

}  // namespace seqparity
