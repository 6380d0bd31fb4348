#pragma once

#include "cli/arguments.h"

namespace seqparity::cli {

/// Gives the exit status. Throws Error on bad input.
int run_command(Arguments arguments);

/// The text of `seqparity list`.
std::string listing();

}  // namespace seqparity::cli
