#pragma once

#include <optional>

#include "layers/attributes.h"
#include "optimized/cpu/simd/routines.h"

namespace seqparity::optimized {

/// Fills in the defaults, and rounds to the layer's type.
template <class T>
StepActivation<T> with_parameters(Activation kind, std::optional<double> alpha, std::optional<double> beta) {
  const ActivationFunction usual = ActivationFunction::of(kind);
  return {kind, static_cast<T>(alpha.value_or(usual.alpha)), static_cast<T>(beta.value_or(usual.beta))};
}

template <class T>
common::GruForm<StepActivation<T>> form_of(const Gru<T>& layer) {
  return {with_parameters<T>(layer.gate_activation, layer.gate_activation_alpha, layer.gate_activation_beta),
          with_parameters<T>(layer.activation, layer.activation_alpha, layer.activation_beta),
          layer.origin_mode, layer.linear_before_reset};
}

template <class T>
common::LstmForm<StepActivation<T>> form_of(const Lstm<T>& layer) {
  return {
      with_parameters<T>(layer.gate_activation, layer.gate_activation_alpha, layer.gate_activation_beta),
      with_parameters<T>(layer.activation, layer.activation_alpha, layer.activation_beta),
      with_parameters<T>(layer.state_activation, layer.state_activation_alpha, layer.state_activation_beta),
      layer.peephole.present()};
}

template <class T>
StepActivation<T> form_of(const Rnn<T>& layer) {
  return with_parameters<T>(layer.activation, layer.activation_alpha, layer.activation_beta);
}

}  // namespace seqparity::optimized
