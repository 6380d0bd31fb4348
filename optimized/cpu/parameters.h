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

}  // namespace seqparity::optimized
