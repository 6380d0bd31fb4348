#include "harness/commands/single_case.h"

#include "core/error.h"
#include "core/text.h"
#include "fuzz/classes.h"
#include "harness/commands/batch.h"
#include "harness/properties/verdicts.h"
#include "oracle/end_to_end.h"
#include "oracle/judge.h"
#include "reports/evidence.h"

namespace seqparity {
namespace {

Case as_run(const Candidate& candidate, Case subject, const Settings& settings) {
  if (settings.threads > 0) subject.threads = settings.threads;
  return without_withheld(candidate.backend, std::move(subject));
}

void require_room_to_judge(const Case& subject, std::string_view declared, const Settings& settings) {
  const double needed = judging_memory(subject, declared);
  try {
    settings.require_memory(needed);
  } catch (const Error& error) {
    if (subject.layer->chunk_equations == nullptr) throw;
    const bool in_steps = contract_for(subject, declared).chunk == 0;
    throw Error(text(error.what(), "; judge shorter sequences",
                     in_steps ? ", or declare chunk=64 if the kernel works in chunks" : ""));
  }
}

/// Findings are worded in the terms of `data_format`.
void record_case(Report& report, const RowKey& key, const Case& subject, const DataFormat& data_format,
                 Outcome outcome) {
  outcome.classes = fuzz::classes_of(subject);
  for (Finding& finding : outcome.findings)
    finding.case_summary = fuzz::summary_of(subject, data_format.convention);
  record(report, key, outcome);
}

/// For a backend's outcome on a case of the user's, which must be decided.
void record_decided(Report& report, const Backend& backend, const Case& subject, Outcome outcome) {
  const RowKey key = row_key(backend, subject);
  const Support* support = backend.support_for(*subject.layer, subject.dtype);
  require_decided(start_row(report, key, backend.data_format, support), subject, outcome,
                  contract_for(subject, key.contract).coarsest, support);
  record_case(report, key, subject, backend.data_format, std::move(outcome));
}

/// A golden file's bounds are carried end to end. Where they are too wide, the kernel's own rows anchor them.
Judgement judge_golden(const Backend& backend, const Golden& golden, const Case& asked,
                       const Result& result) {
  const Contract contract = contract_for(asked, row_key(backend, asked).contract);
  Judgement judgement = golden::compare(golden, result, contract);
  if (judgement.worst() == Verdict::inconclusive)
    judgement = Judging{contract, backend.recomputes_forward, backend.as_given}.judge(asked, result);
  std::erase_if(judgement.not_judged,
                [&](const std::string& name) { return !contains(asked.wanted_names(), name); });
  return judgement;
}

}  // namespace

void judge_result(const Case& subject, std::vector<Result> readings, bool forward_only,
                  const std::string& source, const Settings& settings, Report& report) {
  Result& result = readings.front();
  validate(subject, result);
  require_room_to_judge(subject, "", settings);
  const Contract contract = contract_for(subject);
  Case asked = subject;
  if (forward_only) {
    const auto is_gradient = [&](const std::string& name) {
      return !subject.layer->tensor(name).gradient_of.empty();
    };
    if (std::erase_if(result, [&](const auto& entry) { return is_gradient(entry.first); }) > 0) {
      report.notes.emplace_back("the result's gradients were not judged, because of --forward-only");
    }
    std::erase_if(asked.wanted, is_gradient);
    readings.resize(1);
    asked.inference = true;
  }

  const auto progress = [&](double share) {
    if (settings.progress) settings.progress(source, static_cast<Index>(100 * share), Settings::kPercent);
  };
  Outcome outcome{.judgement = judge(asked, result, contract,
                                     {.second_answers = readings.size() > 1 ? &readings.back() : nullptr,
                                      .threads = settings.jobs,
                                      .max_memory = static_cast<double>(settings.memory_limit()),
                                      .progress = progress})};
  if (const TensorJudgement* failure = outcome.judgement.first_failure()) {
    // The hypotheses are about the answer that failed.
    const std::vector<double> second = readings.back().at(failure->name).values();
    if (contains(second, failure->worst.got) &&
        !contains(result.at(failure->name).values(), failure->worst.got))
      result = readings.back();
  }
  const Vocabulary words(*subject.layer, subject.data_format.convention);
  outcome.findings = bound_findings(outcome.judgement, words);
  if (outcome.failed()) {
    apply_cause(outcome, explain_alone({asked, result, contract, outcome.judgement, words}), words);
  } else if (std::optional<Finding> finding = range_finding(asked, result, contract, words)) {
    outcome.findings.push_back(std::move(*finding));
  }
  const auto suspect =
      std::find_if(outcome.judgement.tensors.begin(), outcome.judgement.tensors.end(),
                   [](const TensorJudgement& tensor) { return tensor.verdict == Verdict::suspect; });
  if (outcome.judgement.worst() == Verdict::suspect)
    outcome.findings.push_back(suspect_finding(*suspect, asked, result, contract, words));
  if (outcome.judgement.forward)
    outcome.properties["forward_bound"] = outcome.judgement.forward != Verdict::fail;
  if (outcome.judgement.backward)
    outcome.properties["backward_bound"] = outcome.judgement.backward != Verdict::fail;
  measure_end_to_end(asked, result, outcome.judgement);

  const RowKey key{source, subject.layer, subject.dtype, contract.name};
  Row& row = start_row(report, key, subject.data_format, nullptr);
  // What the convention lacks is not missed.
  std::erase_if(outcome.judgement.not_judged, [&names = row.evidence->names](const std::string& name) {
    return !names.empty() && !names.contains(name);
  });
  require_decided(row, asked, outcome, contract.coarsest, nullptr);
  add_new(report.notes, hollow_passes(row, outcome.judgement));
  record_case(report, key, asked, subject.data_format, std::move(outcome));
}

std::optional<Result> run_case(const Candidate& candidate, const Case& subject, const Settings& settings,
                               Report& report) {
  add_backend(report, candidate.backend);
  if (!candidate.backend.unavailable.empty()) return std::nullopt;
  constexpr double kCopies = 5.5;
  settings.require_memory(kCopies * elements_of(subject) * static_cast<double>(size_of(subject.dtype)));
  const Case asked = as_run(candidate, subject, settings);
  Answer answer = candidate.runner()->ask(asked, {.kind = Task::Kind::run}, settings.timeout);
  if (answer.outcome.skipped.empty() && !answer.outcome.failed()) return std::move(answer.result);
  record_case(report, row_key(candidate.backend, asked), asked, candidate.backend.data_format,
              std::move(answer.outcome));
  return std::nullopt;
}

void replay(const Candidate& candidate, const Case& subject, const Settings& settings, Report& report) {
  add_backend(report, candidate.backend);
  if (!candidate.backend.unavailable.empty()) return;
  require_room_to_judge(subject, row_key(candidate.backend, subject).contract, settings);
  const Case asked = as_run(candidate, subject, settings);
  Outcome outcome = candidate.runner()->ask(asked, {.measure = true}, timeout_for(asked, settings)).outcome;
  Triage(candidate, settings, report.waivers).diagnose(asked, outcome);
  record_decided(report, candidate.backend, asked, std::move(outcome));
}

void check_goldens(const Candidate& candidate, const std::vector<golden::File>& files,
                   const Settings& settings, Report& report) {
  const Backend& backend = candidate.backend;
  add_backend(report, backend);
  if (!backend.unavailable.empty()) return;
  const std::unique_ptr<CaseRunner> runner = candidate.runner();
  for (const golden::File& file : files) {
    Case asked = as_run(candidate, file.contents.subject, settings);
    const Support* support = backend.support_for(*asked.layer, asked.dtype);
    if (support == nullptr || support->limits.fixed_weights || settings.interrupted() ||
        (!settings.layers.empty() && !contains(settings.layers, &asked.layer->cell())))
      continue;
    Row& row = start_row(report, row_key(backend, asked), backend.data_format, support);
    row.forward.required = true;
    row.backward.required |= support->backward && asked.wants_backward();
    // An upstream gradient that the backend does not take leaves the outputs to compare.
    const auto is_given_upstream = [&](const std::string& name) {
      return name.starts_with("grad_") && asked.has_any(name);
    };
    if (!support->backward ||
        std::any_of(support->limits.absent.begin(), support->limits.absent.end(), is_given_upstream))
      drop_backward(asked);
    Answer answer = runner->ask(asked, {.kind = Task::Kind::run}, settings.timeout);
    Outcome& outcome = answer.outcome;
    if (!answer.result.empty()) {
      outcome.judgement = judge_golden(backend, file.contents, asked, answer.result);
      const TensorJudgement* failure = outcome.judgement.first_failure();
      outcome.properties["golden"] = failure == nullptr;
      if (failure != nullptr)
        outcome.findings.push_back(
            finding_for(*failure, "golden", Vocabulary(*asked.layer, backend.data_format.convention)));
    }
    for (Finding& finding : outcome.findings) {
      finding.case_file = file.path.string();
      finding.replay = replay_command(file.path, backend);
    }
    record_decided(report, backend, asked, std::move(outcome));
  }
}

}  // namespace seqparity
