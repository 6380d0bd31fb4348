#pragma once

#include "core/activation.h"

// What the formulas need of a layer's attributes. `A` is Activation, or ActivationWithParameters in a kernel
// that has hard_sigmoid.

namespace seqparity::common {

template <class T>
struct ActivationWithParameters {
  Activation kind;
  T alpha, beta;
};

constexpr Activation kind_of(Activation activation) { return activation; }
template <class T>
constexpr Activation kind_of(const ActivationWithParameters<T>& activation) {
  return activation.kind;
}

template <class A>
struct GruForm {
  A gate;
  A candidate;
  bool origin_mode;
  bool linear_before_reset;
};

template <class A>
struct LstmForm {
  A gate;
  A input;
  A state;
  bool peephole;  ///< Without one its terms are left out, so an infinite cell makes no NaN.
};

}  // namespace seqparity::common
