#pragma once

#include "optimized/common/scalar.h"

// The fixed numbers in the order of summation, which docs/reproducibility.md describes.

namespace seqparity::common {

/// A sum over the rows of a batch is taken in chunks of this many, whose sums are then added in order.
inline constexpr int kChunkRows = 256;

/// A sum along a row has this many strands: element j goes to strand j mod kStrands.
inline constexpr int kStrands = 16;

/// Adds the upper half of the strands to the lower half, until one is left. Overwrites them.
template <class T>
SEQPARITY_FORMULA T fold_strands(T* strands) {
  for (int half = kStrands / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) strands[i] += strands[i + half];
  }
  return strands[0];
}

}  // namespace seqparity::common
