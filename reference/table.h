#pragma once

#include "core/kernels.h"
#include "reference/gru.h"
#include "reference/lstm.h"
#include "reference/lstm_step.h"
#include "reference/outer_product.h"
#include "reference/seq_concat.h"

namespace seqparity::reference {

/// The loops over any scalar type that has arithmetic, comparisons, exp, log, log1p, tanh, sqrt and abs.
template <class T>
const Kernels<T>& table() {
  static const Kernels<T> kernels = {
      .gru = {gru_forward<T>, gru_backward<T>},
      .lstm = {lstm_forward<T>, lstm_backward<T>},
      .lstm_step = {lstm_step_forward<T>, lstm_step_backward<T>},
      .seq_concat = {seq_concat_forward<T>, seq_concat_backward<T>},
      .outer_product = {outer_product_forward<T>, outer_product_backward<T>},
  };
  return kernels;
}

}  // namespace seqparity::reference
