#pragma once

#include "../core/layers.h"

namespace seqparity::reference {

/// The layers as plain loops on one thread. T is float or double.
template <class T>
const Kernels<T>& kernels();

}  // namespace seqparity::reference
