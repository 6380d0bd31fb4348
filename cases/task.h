#pragma once

#include <optional>

#include "cases/backend.h"
#include "cases/finding.h"

namespace seqparity {

/// What is to be done with a case in the process that runs the kernel.
struct Task {
  enum class Kind : std::uint8_t {
    examine,  ///< Judge the case's call, and run its experiment.
    explain,  ///< Give the explanations that fit the call's failure.
    run,      ///< Only make the guarded call, and give its result.
  };
  Kind kind = Kind::examine;
  bool measure = false;                ///< With examine: also the end-to-end error.
  std::optional<Explanation> confirm;  ///< With explain: try just this one, which another case gave.
};

/// The case as far as the backend declares it: without the tensors that it withholds.
Case without_withheld(const Backend& backend, Case subject);

/// Takes out upstream gradients and the request for gradients.
void drop_backward(Case& subject);

}  // namespace seqparity
