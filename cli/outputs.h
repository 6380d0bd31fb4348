#pragma once

#include "cli/arguments.h"

namespace seqparity::cli {

/// Fills in where the report and the failing cases go. Throws Error, before any work is done, if an output
/// cannot be written, would replace an input, or is named as a format that it would not be in.
void settle_outputs(Arguments& arguments);

}  // namespace seqparity::cli
