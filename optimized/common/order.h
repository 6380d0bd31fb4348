#pragma once

#include "optimized/common/scalar.h"

// The fixed numbers in the order of summation, which docs/reproducibility.md describes.

namespace seqparity::common {

/// A sum over the rows of a batch is taken in chunks of this many, whose sums are then added in order.
inline constexpr int kChunkRows = 256;

/// A sum along a row has this many strands: element j goes to strand j mod kStrands.
inline constexpr int kStrands = 16;

/// Adds the upper half of the strands to the lower half, until one is left. Overwrites them.
template <class T, int kHalf = kStrands / 2>
SEQPARITY_FORMULA T fold_strands(T* strands) {
  for (int i = 0; i < kHalf; ++i) strands[i] += strands[i + kHalf];
  // As a loop over the halves, GCC keeps the strands in memory.
  if constexpr (kHalf > 1) fold_strands<T, kHalf / 2>(strands);
  return strands[0];
}

}  // namespace seqparity::common
