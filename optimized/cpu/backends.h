#pragma once

#include "cases/backend.h"

namespace seqparity::cpu {

/// In the target seqparity::cpu.
Backend backend();
/// Stream, forward.
Backend stream_backend();

}  // namespace seqparity::cpu

namespace seqparity::openblas {

/// In the target seqparity::openblas.
Backend backend();

}  // namespace seqparity::openblas
