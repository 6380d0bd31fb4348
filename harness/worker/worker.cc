// The worker's side: it performs tasks until the gate closes the socket.

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"
#include "formats/safetensors.h"
#include "harness/adapters/backends.h"
#include "harness/adapters/plugin.h"
#include "harness/worker/case_runner.h"
#include "harness/worker/supervisor.h"
#include "reports/messages.h"

namespace seqparity {
namespace {

using channel::Kind;
using channel::kWorkerSocket;

void report_fault(int signal_number, siginfo_t* info, void* /*context*/) {
  const GuardedBuffer::Fault fault = GuardedBuffer::fault_at(info->si_addr);
  if (fault.tensor != nullptr && is_supervised()) {
    channel::send(kWorkerSocket, Kind::fault_side, fault.side);
    channel::send(kWorkerSocket, Kind::fault_tensor, fault.tensor);
  }
  // The handler has been reset, so this ends the process.
  raise(signal_number);
}

void prepare_process() {
#if defined(__GLIBC__)
  // Each case would otherwise give its memory back to the system, and the next one fault it in again.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
  mallopt(M_TOP_PAD, 4 << 20);

  // A kernel's exit() ends the process before the handlers and destructors that loading has registered, which
  // could hang, or pull things away from under the judge.
  on_exit(
      [](int status, void* /*argument*/) {
        if (!is_supervised()) return;
        std::fflush(stdout);
        _exit(status);
      },
      nullptr);
#endif

  struct sigaction action{};
  action.sa_sigaction = report_fault;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND | SA_NODEFER;
  for (const int signal_number : {SIGSEGV, SIGBUS}) sigaction(signal_number, &action, nullptr);
}

/// Waits a little for the other threads to end.
void linger() {
  // The gate allows at least a second of idleness.
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  const auto threads = [] {
    std::error_code error;
    return std::distance(std::filesystem::directory_iterator("/proc/self/task", error), {});
  };
  while (threads() > 1 && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

void answer_task(const Backend& backend, const channel::Message& message) {
  const KernelWatch watch = [](std::optional<Direction> entering) {
    tell_gate(!entering                        ? Kind::leaves_kernel
              : entering == Direction::forward ? Kind::enters_forward
                                               : Kind::enters_backward);
  };
  const auto [subject, task] = channel::decode_task(message.payload);
  const Answer answer = perform(backend, subject, task, watch);
  if (message.kind == Kind::lingering_task && !answer.outcome.failed()) linger();
  if (!answer.result.empty()) {
    DocumentView view;
    view.add("", answer.result);
    tell_gate(Kind::result, encode_safetensors(view));
  }
  if (answer.related) tell_gate(Kind::related, encode_case(*answer.related));
  tell_gate(Kind::outcome, encode_outcome(answer.outcome));
}

}  // namespace

int serve_as_worker(const std::string& backend_name) {
  start_supervised();
  Backend backend;
  try {
    backend = is_plugin_path(backend_name) ? load_plugin(backend_name) : find_backend(backend_name);
    if (!backend.unavailable.empty())
      throw Error(text(backend_name, ": it became unavailable in a worker: ", backend.unavailable));
  } catch (const std::exception& error) {
    tell_gate(Kind::error, error.what());
    _exit(0);
  }
  prepare_process();
  tell_gate(Kind::ready);
  while (const std::optional<channel::Message> message = channel::receive(kWorkerSocket)) {
    try {
      answer_task(backend, *message);
    } catch (const std::exception& error) {
      tell_gate(Kind::error, error.what());
    }
  }
  // If it was the gate that closed the socket, nobody hears this.
  give_up(channel::kClosedSocket);
}

}  // namespace seqparity
