#pragma once

#include <string>
#include <string_view>

#include "cases/finding.h"

namespace seqparity {

/// For a pipe between two runs of the same program, not for files. Every bit comes through.
std::string encode_outcome(const Outcome& outcome);
/// Throws Error on bytes that are cut short or damaged, as a crashing kernel may leave them.
Outcome decode_outcome(std::string_view bytes);

}  // namespace seqparity
