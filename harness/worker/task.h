#pragma once

#include "harness/guard/guarded_run.h"

// What is done with a case in the process that runs the kernel.

namespace seqparity {

struct Task {
  enum class Kind : std::uint8_t {
    examine,  ///< Judge the case's call, and run its experiment.
    explain,  ///< Give, as findings, every known explanation that fits the call's failure, the best first.
    run,      ///< Only make the guarded call, and give its result.
  };

  Kind kind = Kind::examine;
  bool measure = false;  ///< With examine: also the end-to-end error.
  std::string only;      ///< With explain: try just this explanation.
};

struct Answer {
  Outcome outcome;
  Result result;  ///< Only for Task::Kind::run.
  /// Another case that an experiment ran, whose result was wrong for no known reason.
  std::optional<Case> related;
};

/// The case must be valid. Throws Error if its contract or property is unknown.
Answer perform(const Backend& backend, const Case& subject, const Task& task, const KernelWatch& watch = {});

/// Throws Error unless the property is empty or names an experiment.
void check_experiment_name(const std::string& property);

/// The case as far as the backend declares it: without the tensors that it withholds.
Case without_withheld(const Backend& backend, Case subject);

/// Takes out upstream gradients and the request for gradients.
void drop_backward(Case& subject);

}  // namespace seqparity
