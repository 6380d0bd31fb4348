#pragma once

#include <gtest/gtest.h>

#include "optimized/cpu/simd/routines.h"

namespace seqparity::testing {

/// Runs the checks once for each SIMD target that this machine has.
template <class Checks>
void on_each_target(const Checks& checks) {
  const optimized::Target& before = optimized::current_target();
  for (const optimized::Target* target : optimized::runnable_targets()) {
    SCOPED_TRACE(target->name);
    optimized::use_target(*target);
    checks();
  }
  optimized::use_target(before);
}

}  // namespace seqparity::testing
