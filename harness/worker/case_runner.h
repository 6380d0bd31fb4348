#pragma once

#include <filesystem>
#include <memory>

#include "harness/worker/task.h"

namespace seqparity {

/// Performs tasks on one backend.
class CaseRunner {
 public:
  virtual ~CaseRunner() = default;

  /// A kernel that crashes, or takes more than `timeout` seconds over a call, gives a finding where that can
  /// be seen. Once interrupt_flag() is set, a slow case may come back skipped. Throws Error if the backend
  /// does not load.
  virtual Answer ask(const Case& subject, const Task& task, double timeout) = 0;
  /// Forgets whatever earlier calls left in the kernel, where that is possible.
  virtual void restart() {}
};

/// A backend, and where its kernels run.
struct Candidate {
  Backend backend;
  /// The seqparity program, which runs the backend of this name in worker processes. If it is empty, kernels
  /// run in this process, on the calling thread, and one that calls exit() ends it with status 1.
  std::filesystem::path program;

  /// The candidate must outlive it.
  std::unique_ptr<CaseRunner> runner() const;
};

/// The main function of `seqparity worker`.
int serve_as_worker(const std::string& backend_name);

}  // namespace seqparity
