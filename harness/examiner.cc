#include "seqparity/harness/examiner.h"

#include <algorithm>
#include <limits>

#include "seqparity/core/error.h"
#include "seqparity/core/text.h"
#include "seqparity/formats/files.h"
#include "seqparity/formats/safetensors.h"
#include "seqparity/harness/channel.h"
#include "seqparity/harness/child_process.h"
#include "seqparity/reports/outcome_bytes.h"

namespace seqparity {
namespace {

using channel::Kind;

class InProcess final : public Examiner {
 public:
  explicit InProcess(const Backend& backend) : backend_(backend) {}
  Answer ask(const Case& subject, const Task& task, double /*timeout*/) override {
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

/// The gate's side of a worker process, which is spawned when it is first needed, and again after it dies or
/// its kernel reports an error.
class Worker final : public Examiner {
 public:
  explicit Worker(const Candidate& candidate) : candidate_(candidate) {}

  void restart() override { process_.reset(); }

  Answer ask(const Case& subject, const Task& task, double timeout) override {
    if (!process_) {
      process_.emplace(candidate_.program, "worker", candidate_.backend.name);
      has_run_kernel_ = false;
    }
    channel::send(process_->socket(), Kind::task, channel::encode_task(subject, task));
    Answer answer;
    std::optional<Direction> inside;
    std::string fault_side;
    std::string fault_tensor;
    while (true) {
      // Only the kernel is timed: judging a large case may take long.
      if (inside && !process_->readable_within(timeout)) return hang(*inside, timeout);
      std::optional<channel::Message> message = channel::receive(process_->socket());
      if (!message) return crash(inside, fault_side, fault_tensor);
      switch (message->kind) {
        case Kind::enters_forward:
        case Kind::enters_backward:
          inside = message->kind == Kind::enters_forward ? Direction::forward : Direction::backward;
          has_run_kernel_ = true;
          break;
        case Kind::fault_side:
          fault_side = message->payload;
          break;
        case Kind::fault_tensor:
          fault_tensor = message->payload;
          break;
        case Kind::related:
          answer.related =
              decode_case(message->payload, "the worker's case", std::numeric_limits<Index>::max());
          break;
        case Kind::result:
          answer.result = parse_safetensors(message->payload, std::numeric_limits<Index>::max()).tensors;
          break;
        case Kind::outcome:
          answer.outcome = decode_outcome(message->payload);
          // An error may last as long as the process: an illegal access spoils a CUDA context for good.
          if (reports_error(answer.outcome)) restart();
          return answer;
        case Kind::error:
          throw Error(message->payload);
        default:
          inside.reset();
      }
    }
  }

 private:
  Answer hang(Direction direction, double timeout) {
    process_.reset();
    return broken({.property = "no_hang",
                   .direction = direction,
                   .message = text(name_of(direction), " did not return within ", timeout, " s"),
                   .explanation = "hangs",
                   .diagnosis = "it does not return; if it is only slow, raise --timeout"});
  }

  Answer crash(std::optional<Direction> inside, const std::string& side, const std::string& tensor) {
    const std::string how = process_->stop();
    process_.reset();
    if (!has_run_kernel_)
      throw Error(
          text("the worker for ", candidate_.backend.name, " ended with ", how, " before it ran a kernel"));
    Finding finding{.property = "no_crash",
                    .direction = inside,
                    .tensor = tensor,
                    .message = inside
                                   ? text(name_of(*inside), " ended with ", how)
                                   : text("the worker ended with ", how, " after the kernel had returned")};
    if (!tensor.empty()) {
      finding.explanation = "out_of_bounds:" + tensor;
      finding.diagnosis = text("it reads or writes ", side, " ", tensor);
    }
    return broken(std::move(finding));
  }

  const Candidate& candidate_;
  std::optional<ChildProcess> process_;
  bool has_run_kernel_ = false;
};

}  // namespace

std::unique_ptr<Examiner> Candidate::examiner() const {
  if (program.empty()) return std::make_unique<InProcess>(backend);
  return std::make_unique<Worker>(*this);
}

}  // namespace seqparity
