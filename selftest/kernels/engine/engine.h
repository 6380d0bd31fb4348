#pragma once

#include "cases/backend.h"
#include "selftest/kernels/engine/style.h"

namespace seqparity::selftest {

/// Runs one pass of a float32 or float64 call. Backward can follow a forward pass of any style.
void run_engine(const Style& style, const Call& call, bool backward);

}  // namespace seqparity::selftest
