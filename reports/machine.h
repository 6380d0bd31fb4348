#pragma once

#include <string>

#include "core/view.h"

namespace seqparity {

/// What a result may depend on. It names no host and no user, so that a report can be published.
struct Machine {
  std::string cpu;
  Index cores = 0;
  std::string os;  ///< "Linux 6.1.0 x86_64"

  bool operator==(const Machine&) const = default;
};

Machine this_machine();

}  // namespace seqparity
