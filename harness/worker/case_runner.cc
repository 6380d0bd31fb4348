#include "harness/worker/case_runner.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"
#include "formats/safetensors.h"
#include "harness/adapters/plugin.h"
#include "harness/worker/channel.h"
#include "harness/worker/child_process.h"
#include "reports/messages.h"

namespace seqparity {
namespace {

using channel::Kind;

/// While one lives, exit() ends the process with status 1. A kernel's exit(0) would pass for success.
class ExitIsFailure {
 public:
  ExitIsFailure() {
    [[maybe_unused]] static const int registered = std::atexit(fail_if_guarded);
    process_ = getpid();
    ++alive_;
  }
  ~ExitIsFailure() { --alive_; }
  ExitIsFailure(const ExitIsFailure&) = delete;
  ExitIsFailure& operator=(const ExitIsFailure&) = delete;

 private:
  static void fail_if_guarded() {
    // A child that the kernel forked may exit as it likes.
    if (alive_ == 0 || process_ != getpid()) return;
    std::fputs("seqparity: no_crash: exit() was called while the kernel was being checked\n", stderr);
    std::fflush(stdout);
    _exit(EXIT_FAILURE);
  }

  static inline std::atomic<pid_t> process_ = 0;
  static inline std::atomic<int> alive_ = 0;
};

class InProcess final : public CaseRunner {
 public:
  explicit InProcess(const Backend& backend) : backend_(backend) {}
  Answer ask(const Case& subject, const Task& task, double /*timeout*/) override {
    const ExitIsFailure guard;
    return perform(backend_, subject, task);
  }

 private:
  const Backend& backend_;
};

Answer broken(Finding finding) {
  Answer answer;
  answer.outcome.properties[finding.property] = false;
  answer.outcome.findings.push_back(std::move(finding));
  return answer;
}

bool reports_error(const Outcome& outcome) {
  return std::any_of(outcome.findings.begin(), outcome.findings.end(),
                     [](const Finding& finding) { return finding.property == "no_refusal"; });
}

/// Where a worker is, as far as its messages have told.
struct Whereabouts {
  std::vector<Kind> calls;  ///< Those that it is inside, as their enters_ messages, the innermost last.
  std::string fault_side;
  std::string fault_tensor;

  bool in(Kind call) const { return !calls.empty() && calls.back() == call; }

  std::optional<Direction> direction() const {
    if (in(Kind::enters_forward)) return Direction::forward;
    return in(Kind::enters_backward) ? std::optional(Direction::backward) : std::nullopt;
  }

  /// Judging a large case may take long, so outside a call only standing still counts.
  ChildProcess::Patience patience(double timeout) const {
    if (calls.empty()) return {.seconds = std::max(timeout, 1.0), .only_while_idle = true};
    return {.seconds = timeout};
  }

  std::string call_name() const { return std::string(direction() ? name_of(*direction()) : "release"); }
};

Finding hang_finding(const Whereabouts& where, double timeout) {
  if (where.calls.empty()) {
    return {
        .property = "no_hang",
        .message = text("between calls, the worker stood still for ", where.patience(timeout).seconds, " s"),
        .explanation = "hangs",
        .diagnosis = "a thread or a signal handler of the kernel stops or blocks its caller"};
  }
  return {.property = "no_hang",
          .direction = where.direction(),
          .message = text(where.call_name(), " did not return within ", timeout, " s"),
          .explanation = where.direction() ? "hangs" : "hangs_in_release",
          .diagnosis = "it does not return; if it is only slow, raise --timeout"};
}

Finding crash_finding(const Whereabouts& where, const std::string& what) {
  Finding finding{
      .property = "no_crash",
      .direction = where.direction(),
      .tensor = where.fault_tensor,
      .message = text(where.calls.empty() ? "between calls, the kernel" : where.call_name(), " ", what)};
  if (!finding.tensor.empty()) {
    finding.explanation = "out_of_bounds:" + finding.tensor;
    finding.diagnosis = text("it reads or writes ", where.fault_side, " ", finding.tensor);
  } else if (where.in(Kind::enters_release)) {
    finding.explanation = "crashes_in_release";
    finding.diagnosis = "it does not survive releasing what forward saved";
  }
  return finding;
}

/// The gate's side of a worker process, which is spawned when it is first needed, and again after it dies or
/// its kernel reports an error.
class Worker final : public CaseRunner {
 public:
  explicit Worker(const Candidate& candidate)
      : candidate_(candidate), is_plugin_(is_plugin_path(candidate.backend.name)), linger_(is_plugin_) {}

  void restart() override {
    process_.reset();
    linger_ = linger_ || failed_between_calls_;
  }

  Answer ask(const Case& subject, const Task& task, double timeout) override {
    const std::string request = channel::encode_task(subject, task);
    Attempt made = attempt(request, timeout);
    // A signal that was meant for the whole service must not be blamed on the kernel.
    if (made.signalled) made = attempt(request, timeout);
    linger_ = false;
    if (is_plugin_) last_request_ = request;
    return std::move(made.answer);
  }

 private:
  struct Attempt {
    Answer answer;
    bool signalled = false;  ///< As in ChildProcess::Ending.
  };

  Attempt attempt(const std::string& request, double timeout) {
    Whereabouts where;
    try {
      if (!process_) start(timeout);
      process_->send(linger_ ? Kind::lingering_task : Kind::task, request, where.patience(timeout));
      Answer answer = follow(where, timeout);
      // An error may last as long as the process: an illegal access spoils a CUDA context for good.
      const bool signalled = reports_error(answer.outcome) && stop().signalled;
      return {std::move(answer), signalled};
    } catch (const Silence& silence) {
      const ChildProcess::Ending ending = stop();
      if (silence.reason == Silence::Reason::interrupted) return {{{.skipped = "the run was interrupted"}}};
      return {blame(where, what_happened(silence, ending), timeout), ending.signalled};
    }
  }

  void start(double timeout) {
    process_.emplace(candidate_.program, "worker", candidate_.backend.name,
                     is_plugin_ ? timeout : std::numeric_limits<double>::infinity());
    // A plug-in may have started a thread as it loaded.
    has_run_kernel_ = is_plugin_;
    last_request_.clear();
  }

  ChildProcess::Ending stop() {
    ChildProcess::Ending ending = process_ ? process_->stop() : ChildProcess::Ending();
    process_.reset();
    return ending;
  }

  /// Reads the worker's messages up to its answer. Throws Silence.
  Answer follow(Whereabouts& where, double timeout) {
    Answer answer;
    while (true) {
      const channel::Message message = process_->receive(where.patience(timeout));
      if (message.kind == Kind::error) throw Error(message.payload);
      try {
        take(message, where, answer);
      } catch (const Error&) {
        throw Silence{Silence::Reason::misbehaved, channel::kWroteToSocket};
      }
      if (message.kind == Kind::outcome) return answer;
    }
  }

  /// Throws Error if the message is garbled.
  void take(const channel::Message& message, Whereabouts& where, Answer& answer) {
    switch (message.kind) {
      case Kind::enters_forward:
      case Kind::enters_backward:
      case Kind::enters_release:
        where.calls.push_back(message.kind);
        has_run_kernel_ = true;
        break;
      case Kind::leaves_kernel:
        if (!where.calls.empty()) where.calls.pop_back();
        break;
      case Kind::fault_side:
        where.fault_side = message.payload;
        break;
      case Kind::fault_tensor:
        where.fault_tensor = message.payload;
        break;
      case Kind::related:
        answer.related = decode_case(message.payload, "the worker's case", std::numeric_limits<Index>::max());
        break;
      case Kind::result:
        answer.result = parse_safetensors(message.payload, std::numeric_limits<Index>::max()).tensors;
        break;
      case Kind::outcome:
        answer.outcome = decode_outcome(message.payload);
        break;
      default:
        throw Error("unknown message");
    }
  }

  /// `what` is from what_happened().
  Answer blame(const Whereabouts& where, const std::string& what, double timeout) {
    if (!has_run_kernel_) {
      throw Error(text("the worker for ", candidate_.backend.name, " ", what.empty() ? "stood still" : what,
                       " before it ran a kernel"));
    }
    Answer answer = broken(what.empty() ? hang_finding(where, timeout) : crash_finding(where, what));
    if (is_plugin_ && where.calls.empty()) {
      failed_between_calls_ = true;
      if (!last_request_.empty()) answer.related = channel::decode_task(last_request_).first;
    }
    return answer;
  }

  const Candidate& candidate_;
  const bool is_plugin_;
  std::optional<ChildProcess> process_;
  bool has_run_kernel_ = false;

  // A plug-in's own thread may do its harm a little after the call that started it. For that to replay, the
  // case before is a suspect too, and the first task lingers, as does the first after each restart() once
  // such harm has been seen.
  std::string last_request_;
  bool linger_;
  bool failed_between_calls_ = false;
};

}  // namespace

std::unique_ptr<CaseRunner> Candidate::runner() const {
  if (program.empty()) return std::make_unique<InProcess>(backend);
  return std::make_unique<Worker>(*this);
}

}  // namespace seqparity
