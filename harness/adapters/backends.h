#pragma once

#include <string>
#include <vector>

#include "cases/backend.h"

namespace seqparity {

/// What `check` runs when no backend is named.
std::vector<std::string> built_in_backends();

/// A built-in backend, or one of the self-test's kernels. Throws Error, suggesting the nearest name.
Backend find_backend(const std::string& name);

}  // namespace seqparity
