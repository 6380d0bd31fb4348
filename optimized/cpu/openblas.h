#pragma once

#include "../../core/layers.h"

namespace seqparity::openblas {

/// Paddle's algorithm: one OpenBLAS product a step over the sequences that are still running, and vectorised
/// gates. T is float or double. The bits of a result depend on the batch, the threads and the machine.
///
/// Options::threads are this library's own, each calling OpenBLAS alone. So gru, gated_recurrent and lstm set
/// the thread count of OpenBLAS, which holds for the whole process, to 1.
template <class T>
const Kernels<T>& kernels();

}  // namespace seqparity::openblas
