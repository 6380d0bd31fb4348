#pragma once

#include <string>

#include "core/view.h"

namespace seqparity {

/// Half the machine's RAM, in bytes; or half of what the container or `ulimit -v` allows, if that is less.
Index default_memory_limit();
/// "1.5 GB", in powers of 1000.
std::string describe_bytes(Index bytes);
/// Throws Error, giving the estimate, if `needed` bytes are more than `limit`.
void require_memory(Index needed, Index limit);

}  // namespace seqparity
