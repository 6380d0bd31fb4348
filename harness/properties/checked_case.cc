#include "harness/properties/checked_case.h"

#include <algorithm>

#include "core/text.h"
#include "fuzz/values.h"

namespace seqparity {
namespace {

constexpr Index kLong = 32;

/// On short sums, the likely bound is hardly tighter than the worst-case one.
bool has_long_sums(const Case& subject) {
  return std::any_of(subject.tensors.begin(), subject.tensors.end(), [](const auto& entry) {
    return std::max(entry.second.rows(), entry.second.columns()) >= kLong;
  });
}

}  // namespace

CheckedCase::CheckedCase(const Backend& of, const Case& on, const KernelWatch& watching)
    : backend(of),
      subject(on),
      watch(watching),
      judging{contract_for(on, of.support_for(*on.layer, on.dtype)->contract), of.recomputes_forward,
              of.as_given},
      names(*on.layer, of.data_format.convention),
      random(fuzz::derived_seed(on.seed, "experiment")),
      first_run(of, on, watching) {}

void CheckedCase::start() {
  result = first_run.run();
  note_findings(first_run);
  const bool random_data = fuzz::is_random_data(subject.data) && has_long_sums(subject);
  outcome.judgement = judging.judge(subject, result, random_data);

  if (outcome.judgement.forward) held("forward_bound");
  if (outcome.judgement.backward) held("backward_bound");
  for (Finding& finding : bound_findings(outcome.judgement, names)) broken(std::move(finding));
  if (outcome.failed()) return;

  held("range");
  if (std::optional<Finding> finding = range_finding(subject, result, judging.contract, names))
    broken(std::move(*finding));
  if (random_data && !judging.contract.biased()) held("likely_bound");
  for (const TensorJudgement& tensor : outcome.judgement.tensors) {
    if (tensor.verdict == Verdict::suspect) return rerun_sparsely(tensor);
  }
}

void CheckedCase::rerun_sparsely(const TensorJudgement& suspect) {
  broken(suspect_finding(suspect, subject, result, judging.contract, names));
  std::vector<fuzz::Piece> starts = fuzz::pieces_of(subject);
  for (fuzz::Piece& piece : starts) {
    for (fuzz::RowRange& range : piece.ranges) range.count = std::min<Index>(range.count, 2);
  }
  const auto rerun = [&](const Case& sharper, const char* how) {
    if (outcome.failed() || backend.reason_to_skip(sharper)) return;
    for (Finding& finding : bound_findings(judging.judge(sharper, run(sharper)), names)) {
      finding.message = text("suspect on dense data, and rerun ", how, ": ", finding.message);
      broken(std::move(finding));
      // Only a case that fails can be explained.
      if (suspect.by_sensitivity) wrong_on = sharper;
    }
  };
  if (suspect.by_sensitivity) rerun(fuzz::cut(subject, starts), "on two steps");
  if (!limits().fixed_weights) rerun(fuzz::sparse_variant(subject), "on sparse data");
}

Result CheckedCase::run(const Case& related) {
  if (limits().fixed_weights && !has_same_parameters(related, subject)) throw Declined{Limits::kOtherWeights};
  GuardedRun guarded(backend, related, watch);
  Result returned = guarded.run();
  note_findings(guarded);
  return returned;
}

void CheckedCase::note_findings(const GuardedRun& run) {
  for (const char* property : {"no_crash", "no_hang", "no_refusal", "outputs_written", "stays_in_bounds",
                               "inputs_unchanged", "float_modes_restored"}) {
    held(property);
  }
  for (const Finding& finding : run.findings()) broken(finding);
}

void CheckedCase::broken(Finding finding) {
  const auto [entry, is_new] = outcome.properties.emplace(finding.property, false);
  if (is_new || entry->second) outcome.findings.push_back(std::move(finding));
  entry->second = false;
}

bool CheckedCase::require_bound(const std::string& property, const Case& related, const Result& again,
                                const std::string& when, const Cause& cause) {
  held(property);
  if (again == result && related.tensors == subject.tensors && related.attributes == subject.attributes)
    return true;
  const Judgement judgement = judging.judge(related, again);
  const TensorJudgement* failure = judgement.first_failure();
  if (failure == nullptr) return true;
  Finding finding = finding_for(*failure, property, names);
  finding.message = when + ": " + finding.message;
  finding.explanation = cause.explanation;
  finding.diagnosis = cause.diagnosis;
  if (cause.explanation.empty()) wrong_on = related;
  broken(std::move(finding));
  return false;
}

void CheckedCase::compare_bits(Claim claim, const Result& first, const Result& second,
                               const std::string& when, const Cause& cause) {
  const std::string property(name_of(claim));
  for (const auto& [name, tensor] : first) {
    const Tensor* other = find(second, name);
    const TensorSpec& spec = subject.layer->tensor(name);
    const bool batch_sum = spec.role == Role::gradient && spec.rows == Rows::shared;
    if (other == nullptr || tensor.size() == 0 ||
        (batch_sum && claim != Claim::rerun && claim != Claim::threads))
      continue;
    held(property);
    if (same_bits(tensor, *other)) continue;
    if (contains(backend.claims, claim)) {
      broken({.property = property,
              .direction = spec.role == Role::output ? Direction::forward : Direction::backward,
              .tensor = name,
              .message = text(names.tensor(name), " has other bits ", when),
              .explanation = cause.explanation,
              .diagnosis = cause.diagnosis});
    }
    outcome.properties[property] = false;
    return;
  }
}

Case CheckedCase::with_other_values() {
  Case other = subject;
  other.data = "ordinary";
  fuzz::fill_values(other, {}, true, random);
  for (auto& [name, tensor] : other.tensors) {
    if (limits().fixed_weights && subject.layer->is_parameter(subject.layer->tensor(name)))
      tensor = subject.tensors.at(name);
  }
  return other;
}

Result part_of(const Case& subject, const Result& result, const std::vector<fuzz::Piece>& pieces) {
  Result part;
  for (const auto& [name, tensor] : result) {
    const TensorSpec& spec = subject.layer->tensor(name);
    if (spec.rows == Rows::ragged || spec.rows == Rows::sequence)
      part[name] = fuzz::cut(subject, spec, tensor, pieces);
  }
  return part;
}

}  // namespace seqparity
