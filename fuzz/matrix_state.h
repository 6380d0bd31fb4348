#pragma once

#include <string>
#include <vector>

#include "cases/case.h"
#include "fuzz/random.h"

// Values for a layer whose state is a matrix that keys write to and queries read from.

namespace seqparity::fuzz {

/// "ordinary" first. Each kind hides some fault: a fast decay hides one that is dropped, and a slow one hides
/// sums of decays that are rounded.
const std::vector<std::string>& matrix_state_kinds();

/// Whether the case's values are to be so short that nearly every 16-bit rounding is exact.
bool is_drawn_exact(const Case& subject);

/// Whether a gradient is zero by cancellation for all values, so that it cannot be resolved: that of a single
/// number that is normalised, or of a decay that meets no state.
bool has_vanishing_gradient(const Case& subject);

/// Fills in the case's real tensors. The 16-bit types hold all values but those of the states.
void fill_matrix_state_values(Case& subject, Random& random);

}  // namespace seqparity::fuzz
