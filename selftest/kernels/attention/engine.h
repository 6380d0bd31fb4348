#pragma once

#include "cases/backend.h"
#include "selftest/kernels/attention/style.h"

namespace seqparity::selftest::attention {

/// One pass of linear_attention, written without its description. It computes in float32, or for a float64
/// call in float64 and always in steps. Backward computes the states again, to the same bits.
void run(const Style& style, const Call& call, bool backward);

}  // namespace seqparity::selftest::attention
