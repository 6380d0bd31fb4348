#pragma once

#include "cases/task.h"
#include "harness/guard/guarded_run.h"

// What is done with a case in the process that runs the kernel.

namespace seqparity {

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

}  // namespace seqparity
