#pragma once

#include <vector>

#include "fuzz/generate.h"

namespace seqparity::fuzz {

/// Kernels change their method with the sizes: at the remainders of a tile, at exact multiples of a block,
/// and past thresholds on one size or on two together. These cases visit each such region several times, with
/// the options dealt out so that every value of one meets the region. `quick` leaves one case of each, and
/// none of the dearest.
std::vector<CaseRequest> size_sweep(const Layer& layer, bool quick, Random& random);

}  // namespace seqparity::fuzz
