#pragma once

#include "cases/backend.h"

namespace seqparity::reference {

/// Every layer with all its extras. It runs the hand-written loops where they cover the call, and else the
/// layer's equations.
Backend backend();

}  // namespace seqparity::reference
