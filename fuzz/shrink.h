#pragma once

#include <functional>

#include "cases/case.h"

namespace seqparity::fuzz {

/// A smaller and plainer case for which `fails` still holds: fewer sequences, shorter, narrower, with fewer
/// options and simpler values. `fails` gets only valid cases, at most `attempts` of them.
Case shrink(Case failing, const std::function<bool(const Case&)>& fails, int attempts = 600);

}  // namespace seqparity::fuzz
