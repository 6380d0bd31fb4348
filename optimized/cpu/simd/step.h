#pragma once

#include "optimized/cpu/simd/pack.h"
#include "optimized/cpu/simd/routines.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// Calls body(slot, row, columns) for all of a step. The ends of the rows are a sweep of their own, which
/// keeps the main loop short.
template <class T, class Body>
SEQPARITY_FORMULA void for_step(Step step, const Body& body) {
  const Index whole_end = step.columns.end - step.columns.size() % kLanes<T>;
  for (Index slot = 0; slot < step.slots; ++slot) {
    const Index row = step.rows[slot];
    for (Index j = step.columns.begin; j < whole_end; j += kLanes<T>) {
      body(slot, row, Columns<T, true>{j, kLanes<T>});
    }
  }
  if constexpr (kLanes<T> > 1) {
    for (Index slot = 0; whole_end < step.columns.end && slot < step.slots; ++slot) {
      body(slot, step.rows[slot], Columns<T, false>{whole_end, step.columns.end - whole_end});
    }
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
