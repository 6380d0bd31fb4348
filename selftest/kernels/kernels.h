#pragma once

#include <string>
#include <vector>

#include "cases/backend.h"

namespace seqparity {

/// A kernel whose verdict is known in advance, for testing the gate itself.
struct SelftestKernel {
  enum class Expect { fail, warning, pass };

  Backend backend;   ///< Named "faulty/..." or "correct/...".
  std::string kind;  ///< The family of faults, such as "Width"; "Correct" for a correct kernel.
  std::string description;
  Expect expect = Expect::fail;
  /// The explanation ids that are true of the fault, the best first. Empty if none is.
  std::vector<std::string> causes;
  /// Why the fault cannot show with at most 3 sequences and 8 rows. Empty if it can.
  std::string needs_more;
  /// Only a tensor of more than 2^31 elements shows the fault.
  bool needs_large = false;
};

/// The faulty kernels, then the correct ones. Some crash or hang, so run them in a worker process.
const std::vector<SelftestKernel>& selftest_kernels();

}  // namespace seqparity
