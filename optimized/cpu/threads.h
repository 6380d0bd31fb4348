#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "optimized/cpu/grid.h"

namespace seqparity::optimized {

/// A count that one thread raises and others wait on: spinning at first, since most waits are shorter than a
/// sleep, then asleep.
class Progress {
 public:
  void raise_to(std::uint64_t count);
  void wait_for(std::uint64_t count);
  /// Only while no other thread uses it.
  void reset() { count_.store(0); }

 private:
  // Apart, so that raising the count is one store to a line that the waiters have, and nothing more.
  alignas(2 * kLineBytes) std::atomic<std::uint64_t> count_ = 0;
  alignas(2 * kLineBytes) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// How many of `threads` are worth waking for about `operations` multiply-adds or their like. At least 1.
int threads_worth(double operations, int threads);

/// How many threads this process can run at the same time.
int processor_count();

/// For tests, which thereby reach the teams of a larger machine.
void assume_processor_count(int count);

void run_on_threads(int count, void (*call)(const void* task, int thread), const void* task);

/// Runs task(0) to task(count - 1) at the same time, the first on this thread, and waits for them. The task
/// must not throw. Each calling thread has its own helpers, which last as long as it does.
template <class Task>
void run_on_threads(int count, const Task& task) {
  run_on_threads(
      count, [](const void* erased, int thread) { (*static_cast<const Task*>(erased))(thread); }, &task);
}

}  // namespace seqparity::optimized
