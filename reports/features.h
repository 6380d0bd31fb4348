#pragma once

#include <string>
#include <vector>

#include "cases/limits.h"

// What a case can ask of a kernel beyond the essential classes: each value of an attribute, each optional
// input, and uneven shapes. A kernel may decline a feature, and a short run may not draw it, so a report
// names those that were never judged. A name is the words that follow "with": "reverse=true", "h0".

namespace seqparity {

/// Those that the limits allow.
std::vector<std::string> features_within(const Layer& layer, const Limits& limits);

/// Those of a valid case.
std::vector<std::string> features_of(const Case& subject);

}  // namespace seqparity
