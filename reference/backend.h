#pragma once

#include "cases/backend.h"

namespace seqparity::reference {

Backend backend();

}  // namespace seqparity::reference
