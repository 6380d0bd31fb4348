#pragma once

#include <memory>

#include "cases/backend.h"
#include "cases/finding.h"
#include "core/error.h"

namespace seqparity {

/// A Backend's `forward`, for a kernel that does a whole case in one call and returns tensors in memory of
/// its own, as a Python function does. GuardedRun then has nothing to guard, and calls `run` for both
/// directions.
struct WholeCase {
  /// May leave out wanted tensors, and throw Refusal or Declined. `kept` lasts as long as the GuardedRun.
  std::function<Result(const Case&, std::shared_ptr<void>& kept, std::vector<Finding>&)> run;

  void operator()(const Call& /*call*/) const { throw Error("this kernel does not take buffers"); }
};

/// A kernel turned a case down on seeing it. If the case is an experiment's, that ends with nothing found.
struct Declined {
  std::string reason;
};

}  // namespace seqparity
