#pragma once

#include "core/view.h"

// Real accesses, in bounds or not, that sanitizers leave alone: catching them is the gate's job.

namespace seqparity::selftest {

float raw_load(const float* base, Index index);
void raw_store(float* base, Index index, float value);
/// Loads four floats with an instruction that faults unless the address is a multiple of 16.
void aligned_load(const float* address);

}  // namespace seqparity::selftest
