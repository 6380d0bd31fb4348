#include "harness/worker/interrupts.h"

#include <chrono>

namespace seqparity {
namespace {

std::atomic<bool> interrupt_came = false;

// One request may come as several signals: timeout(1) signals its child, and then the whole group.
void note_interrupt(int signal_number) {
  using Clock = std::chrono::steady_clock;
  static constinit std::atomic<Clock::time_point> first{Clock::time_point()};
  Clock::time_point earlier;
  const Clock::time_point now = Clock::now();
  interrupt_came = true;
  if (first.compare_exchange_strong(earlier, now) || now - earlier < std::chrono::seconds(1)) return;
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

}  // namespace

void install_interrupt_handler() {
  for (const int signal_number : kInterruptSignals) {
    struct sigaction action{};
    sigaction(signal_number, nullptr, &action);
    if (signal_number == SIGHUP && action.sa_handler == SIG_IGN) continue;
    action.sa_handler = note_interrupt;
    action.sa_flags = SA_RESTART;
    sigaction(signal_number, &action, nullptr);
  }
}

const std::atomic<bool>& interrupt_flag() { return interrupt_came; }

}  // namespace seqparity
