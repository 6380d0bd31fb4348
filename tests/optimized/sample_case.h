#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cases/case.h"

namespace seqparity::testing {

/// A case in a few words. The kept hashes depend on the values that it gives, so they must never change.
struct Recipe {
  std::string layer;
  /// The batch: N sequences whose lengths run through this list again and again. Without offsets, N rows.
  Index sequences = 0;
  std::vector<Index> lengths;
  Index width = 0;        ///< D, or K.
  Index other_width = 0;  ///< M or V; or I, which adds an input weight.
  /// Separated by commas: "attribute=value", "-tensor" to leave a tensor out, "+state" to stream,
  /// "accumulate", and "extreme" to mix huge, tiny and non-finite values into the data.
  std::string words;
  Index projected_width = 0;  ///< P, which adds a projection weight.
};

/// With every optional input and upstream gradient that it can have, and every output and gradient wanted.
Case sample_case(const Recipe& recipe, DType dtype);

std::string name_of(const Recipe& recipe, DType dtype);

}  // namespace seqparity::testing
