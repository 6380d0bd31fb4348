#include "optimized/cpu/threads.h"

#include <sched.h>
#include <unistd.h>

#include <cfenv>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

namespace seqparity::optimized {
namespace {

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

std::atomic<int>& processors() {
  static std::atomic<int> count = [] {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  }();
  return count;
}

class Pool {
 public:
  ~Pool() {
    call_ = nullptr;
    for (const auto& helper : helpers_) helper->started.raise_to(++helper->tasks);
    for (const auto& helper : helpers_) helper->thread.join();
  }

  bool inherited_by_fork() const { return process_ != getpid(); }

  void run(int count, void (*call)(const void*, int), const void* task) {
    helpers_.reserve(count - 1);
    while (std::ssize(helpers_) < count - 1) {
      auto helper = std::make_unique<Helper>();
      helper->thread = std::thread(&Pool::serve, this, helper.get(), static_cast<int>(helpers_.size()) + 1);
      helpers_.push_back(std::move(helper));
    }
    call_ = call;
    task_ = task;
    std::fegetenv(&environment_);
    for (int i = 0; i < count - 1; ++i) helpers_[i]->started.raise_to(++helpers_[i]->tasks);
    call(task, 0);
    for (int i = 0; i < count - 1; ++i) helpers_[i]->finished.wait_for(helpers_[i]->tasks);
  }

 private:
  struct Helper {
    Progress started, finished;
    std::uint64_t tasks = 0;
    std::thread thread;
  };

  void serve(Helper* helper, int index) {
    for (std::uint64_t turn = 1;; ++turn) {
      helper->started.wait_for(turn);
      if (call_ == nullptr) return;
      // A caller that flushes subnormals to zero must get the same bits from every thread.
      std::fesetenv(&environment_);
      call_(task_, index);
      helper->finished.raise_to(turn);
    }
  }

  void (*call_)(const void*, int) = nullptr;
  const void* task_ = nullptr;
  std::vector<std::unique_ptr<Helper>> helpers_;
  std::fenv_t environment_{};
  pid_t process_ = getpid();
};

/// A forked child has the pool but not its threads, so it can neither use nor join them.
struct DeleteUnlessInherited {
  void operator()(Pool* pool) const {
    if (!pool->inherited_by_fork()) delete pool;
  }
};

}  // namespace

void Progress::raise_to(std::uint64_t count) {
  count_.store(count, std::memory_order_release);
  // Adding zero orders this with a sleeper's increment: either it is seen here, or it sees the new count.
  if (sleepers_.fetch_add(0) == 0) return;
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void Progress::wait_for(std::uint64_t count) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kSpinTime = std::chrono::microseconds(200);
  constexpr int kSpinsBetweenYields = 128;

  Clock::time_point deadline;
  for (int round = 0; round < 2 || Clock::now() < deadline; ++round) {
    for (int spin = 0; spin < kSpinsBetweenYields; ++spin) {
      if (count_.load(std::memory_order_acquire) >= count) return;
      pause_briefly();
    }
    if (round == 0) deadline = Clock::now() + kSpinTime;
    std::this_thread::yield();  // The awaited thread may be waiting for this very processor.
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, [&] { return count_.load() >= count; });
  --sleepers_;
}

int threads_worth(double operations, int threads) {
  constexpr double kLeastPerThread = 1 << 17;
  return static_cast<int>(std::clamp<double>(operations / kLeastPerThread, 1, std::max(threads, 1)));
}

int processor_count() { return processors().load(); }

void assume_processor_count(int count) { processors().store(count); }

void run_on_threads(int count, void (*call)(const void*, int), const void* task) {
  if (count == 1) return call(task, 0);
  thread_local std::unique_ptr<Pool, DeleteUnlessInherited> pool;
  if (!pool || pool->inherited_by_fork()) pool.reset(new Pool);
  pool->run(count, call, task);
}

}  // namespace seqparity::optimized
