#include "harness/worker/task.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "diagnosis/diagnosis.h"
#include "harness/properties/experiments.h"
#include "oracle/end_to_end.h"
#include "oracle/judge.h"

namespace seqparity {
namespace {

constexpr double kPrefill = 0.75;

using Experiment = void (*)(CheckedCase&);

Experiment experiment_named(const std::string& property) {
  using namespace experiments;
  static const std::map<std::string, Experiment> table = {
      {"isolation", isolation},
      {"nan_propagation", nan_propagation},
      {"repeated_calls", repeated_calls},
      {"weights_in_place", weights_in_place},
      {"backward_twice", backward_twice},
      {"gradient_subsets", gradient_subsets},
      {"truth", against_truth},
      {"finite_differences", finite_differences},
      {"drift", drift},
      {"dropout", dropout},
      {"large_indices", large_indices},
      {text(name_of(Claim::threads)), thread_counts},
      {text(name_of(Claim::batch)), any_batch},
      {text(name_of(Claim::chunks)), chunks},
      {text(name_of(Claim::inference)), inference},
  };
  if (property.empty()) return nullptr;
  if (const auto found = table.find(property); found != table.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(table.size());
  for (const auto& [name, experiment] : table) known.push_back(name);
  throw Error(unknown_name("property", property, known));
}

void examine(CheckedCase& checked, const Task& task) {
  const Experiment experiment = experiment_named(checked.subject.property);
  checked.start();
  if (task.measure) measure_end_to_end(checked.subject, checked.result, checked.outcome.judgement);
  if (experiment != nullptr && !checked.outcome.failed()) experiment(checked);
}

/// Why results still hold the NaN that they came with. Buffers that hold a number instead tell the causes
/// apart.
std::optional<Explanation> explain_unwritten(const CheckedCase& checked, const std::string& name,
                                             const Result& result) {
  const Case& subject = checked.subject;
  if (checked.judging.judge(subject, result).worst() != Verdict::fail) {
    return Explanation{
        "reads_output_buffer",
        text("it reads ", checked.names.tensor(name), " before writing it, so 0 * NaN stays NaN"), name};
  }
  const Tensor& tensor = result.at(name);
  const Tensor& with_nan = checked.result.at(name);
  bool untouched = true;
  for (Index i = 0; i < tensor.size(); ++i)
    untouched = untouched && (!std::isnan(with_nan.get(i)) || tensor.get(i) == kPrefill);
  if (untouched || tensor.dtype() == DType::int64)
    return Explanation{"unwritten", text("part of ", checked.names.tensor(name), " is never written"), name};

  Case added = subject;
  added.accumulate = true;
  for (const auto& [other, first] : checked.result) {
    if (subject.layer->tensor(other).role != Role::gradient) continue;
    Tensor& initial = added.initial[other] = Tensor(first.dtype(), first.shape());
    for (Index i = 0; i < first.size(); ++i) initial.set(i, std::isnan(first.get(i)) ? kPrefill : 0);
  }
  if (checked.judging.judge(added, result).worst() == Verdict::fail) return std::nullopt;
  return Explanation{"gradient_added",
                     text("the gradient is added to ", checked.names.tensor(name), ", not overwritten"),
                     name};
}

void explain_failure(CheckedCase& checked, const Task& task) {
  checked.start();
  std::vector<Explanation> fitting;
  const auto unwritten =
      std::find_if(checked.outcome.findings.begin(), checked.outcome.findings.end(),
                   [](const Finding& finding) { return finding.property == "outputs_written"; });
  if (unwritten != checked.outcome.findings.end()) {
    Result prefilled = GuardedRun(checked.backend, checked.subject, checked.watch, kPrefill).run();
    if (std::optional<Explanation> explanation = explain_unwritten(checked, unwritten->tensor, prefilled))
      fitting.push_back(*explanation);
    // A NaN would spread from the unwritten elements to those that they anchor.
    checked.result = std::move(prefilled);
  }
  if (checked.outcome.judgement.worst() == Verdict::fail &&
      (fitting.empty() || fitting[0].id == "unwritten")) {
    const std::optional<Case> given =
        checked.judging.as_given ? checked.judging.as_given(checked.subject, checked.result) : std::nullopt;
    const Case& subject = given ? *given : checked.subject;
    const Judgement judgement = judge(subject, checked.result, checked.judging.contract);
    const std::vector<Explanation> more =
        explain({subject, checked.result, checked.judging.contract, judgement, checked.names}, task.confirm);
    // Where the unwritten elements lie says more than that there are some.
    fitting.insert(fitting.begin(), more.begin(), more.end());
  }
  checked.outcome.explanations = std::move(fitting);
}

}  // namespace

void check_experiment_name(const std::string& property) { experiment_named(property); }

Answer perform(const Backend& backend, const Case& subject, const Task& task, const KernelWatch& watch) {
  if (const std::optional<std::string> reason = backend.reason_to_skip(subject))
    return {{.skipped = *reason}};
  CheckedCase checked(backend, subject, watch);
  try {
    if (task.kind == Task::Kind::examine) examine(checked, task);
    if (task.kind == Task::Kind::explain) explain_failure(checked, task);
    if (task.kind == Task::Kind::run) {
      Result result = checked.first_run.run();
      checked.note_findings(checked.first_run);
      return {std::move(checked.outcome), std::move(result)};
    }
  } catch (Refusal& refusal) {
    checked.broken(std::move(refusal.finding));
  } catch (const Declined& declined) {
    if (checked.outcome.properties.empty()) return {{.skipped = declined.reason}};
  }
  return {.outcome = std::move(checked.outcome), .related = std::move(checked.wrong_on)};
}

}  // namespace seqparity
