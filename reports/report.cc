#include "reports/report.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/text.h"
#include "layers/network.h"
#include "reports/evidence.h"

namespace seqparity {
namespace {

/// NaN is worse than any number.
bool worse(double a, double b) { return !std::isnan(b) && !(a <= b); }

void keep_largest(std::optional<double>& largest, const std::optional<double>& other) {
  if (other && (!largest || worse(*other, *largest))) largest = other;
}

/// Steps 0 to 7 apart, then four spans for each doubling.
std::vector<StepRatio> in_spans(const std::vector<double>& ratio_by_step) {
  std::vector<StepRatio> spans;
  for (std::size_t step = 0; step < ratio_by_step.size(); ++step) {
    if (step % std::max<std::size_t>(std::bit_floor(step) / 4, 1) == 0)
      spans.push_back({static_cast<Index>(step), 0});
    if (worse(ratio_by_step[step], spans.back().ratio)) spans.back().ratio = ratio_by_step[step];
  }
  return spans;
}

TensorSummary summary_of(const TensorJudgement& tensor, bool telling) {
  TensorSummary summary{.direction = tensor.direction,
                        .end_to_end_error = tensor.end_to_end_error,
                        .by_sensitivity = tensor.by_sensitivity ? 1 : 0,
                        .by_step = in_spans(tensor.ratio_by_step)};
  summary.verdicts.add(tensor.verdict);
  if (tensor.elements == 0) return summary;
  summary.worst = tensor.worst;
  // No relative error would show in zeros.
  if (tensor.verdict != Verdict::pass || tensor.all_zero) return summary;
  summary.resolution = tensor.resolution;
  if (telling) summary.finest_resolution = tensor.resolution;
  return summary;
}

Finding finding_for(Verdict verdict, Direction direction, const TensorJudgement* tensor) {
  const bool failed = verdict == Verdict::fail;
  Finding finding{.severity = failed ? Severity::failure : Severity::warning,
                  .property = failed ? text(name_of(direction), "_bound") : "likely_bound",
                  .direction = direction};
  finding.message = text(tensor != nullptr ? tensor->name : name_of(direction), " is outside the ",
                         failed ? "bound" : "likely bound");
  if (tensor != nullptr) {
    finding.tensor = tensor->name;
    finding.miss = tensor->first.value_or(tensor->worst);
    finding.message += " at " + finding.miss->describe();
    finding.heat_map = tensor->heat_map;
  }
  return finding;
}

}  // namespace

std::vector<Finding> unsaid_findings(const Waivers& waivers, const RowKey& key, const Outcome& outcome) {
  const std::optional<Verdict> worst = outcome.judgement.worst();
  if (worst < Verdict::suspect) return {};
  const Severity severity = worst == Verdict::fail ? Severity::failure : Severity::warning;
  std::vector<const Finding*> waived;
  for (const Finding& finding : outcome.findings) {
    if (finding.severity < severity) continue;
    if (!is_waived(waivers, key.backend, *key.layer, key.dtype, finding)) return {};
    waived.push_back(&finding);
  }
  std::vector<Finding> findings;
  for (const TensorJudgement& tensor : outcome.judgement.tensors) {
    const auto about_it = [&](const Finding* finding) { return finding->tensor == tensor.name; };
    if (tensor.verdict != worst || std::any_of(waived.begin(), waived.end(), about_it)) continue;
    Finding finding = finding_for(*worst, tensor.direction, &tensor);
    if (!waived.empty()) {
      const Finding& known = *waived.front();
      finding.explanation = known.explanation;
      finding.diagnosis = known.diagnosis;
      finding.site = known.site;
      finding.case_summary = known.case_summary;
      finding.case_file = known.case_file;
      finding.replay = known.replay;
    }
    const auto repeats = [&](const Finding* other) { return other->property == finding.property; };
    const bool covered = is_waived(waivers, key.backend, *key.layer, key.dtype, finding);
    if (covered && std::any_of(waived.begin(), waived.end(), repeats)) continue;
    findings.push_back(std::move(finding));
    if (!covered) break;
  }
  if (findings.empty() && waived.empty()) {
    const Direction direction = outcome.judgement.forward == worst ? Direction::forward : Direction::backward;
    findings.push_back(finding_for(*worst, direction, nullptr));
  }
  return findings;
}

Row& row_of(Report& report, const RowKey& key) {
  return report.backend(key.backend).row(key.layer->name, name_of(key.dtype), key.contract);
}

std::string_view name_of(Expectation expectation) {
  constexpr std::array<std::string_view, 4> kNames = {"pass", "warning", "fail", "undecided"};
  return kNames.at(static_cast<std::size_t>(expectation));
}

std::string_view name_of(DiagnosisGrade grade) {
  constexpr std::array<std::string_view, 3> kNames = {"none", "right", "wrong"};
  return kNames.at(static_cast<std::size_t>(grade));
}

void VerdictCounts::add(Verdict verdict) {
  ++(verdict == Verdict::pass           ? pass
     : verdict == Verdict::inconclusive ? inconclusive
     : verdict == Verdict::suspect      ? suspect
                                        : fail);
}

VerdictCounts& VerdictCounts::operator+=(const VerdictCounts& other) {
  pass += other.pass;
  inconclusive += other.inconclusive;
  suspect += other.suspect;
  fail += other.fail;
  return *this;
}

TensorSummary& TensorSummary::operator+=(const TensorSummary& other) {
  direction = other.direction;
  verdicts += other.verdicts;
  not_judged += other.not_judged;
  if (other.by_sensitivity) by_sensitivity = by_sensitivity.value_or(0) + *other.by_sensitivity;
  if (other.worst && (!worst || worse(other.worst->ratio, worst->ratio))) worst = other.worst;
  keep_largest(end_to_end_error, other.end_to_end_error);
  keep_largest(resolution, other.resolution);
  if (other.finest_resolution)
    finest_resolution = std::min(*other.finest_resolution, finest_resolution.value_or(HUGE_VAL));
  for (std::size_t i = 0; i < other.by_step.size(); ++i) {
    if (i == by_step.size()) by_step.push_back(other.by_step[i]);
    if (worse(other.by_step[i].ratio, by_step[i].ratio)) by_step[i] = other.by_step[i];
  }
  return *this;
}

DecidedCases& DecidedCases::operator+=(const DecidedCases& other) {
  forward += other.forward;
  backward += other.backward;
  return *this;
}

Evidence& Evidence::operator+=(const Evidence& other) {
  decided += other.decided;
  for (const auto& [name, cases] : other.features) features[name] += cases;
  for (const auto& [name, part] : other.classes) {
    ClassEvidence& sum = classes[name];
    sum.offered += part.offered;
    sum.declined += part.declined;
    sum.ended += part.ended;
    sum.forward += part.forward;
    sum.backward += part.backward;
    for (const auto& [tensor, verdicts] : part.tensors) sum.tensors[tensor] += verdicts;
  }
  ordinary_forward += other.ordinary_forward;
  ordinary_backward += other.ordinary_backward;
  for (const auto list : {&Evidence::needed, &Evidence::gaps, &Evidence::limits, &Evidence::absent})
    add_new(this->*list, other.*list);
  names.insert(other.names.begin(), other.names.end());
  return *this;
}

void Row::add(const FindingGroup& group) {
  const auto same = std::find_if(findings.begin(), findings.end(), [&](const FindingGroup& other) {
    return other.example.property == group.example.property &&
           other.example.severity == group.example.severity &&
           other.example.explanation == group.example.explanation && other.waiver == group.waiver;
  });
  if (same == findings.end()) return findings.push_back(group);
  same->count += group.count;
  if (same->example.replay.empty() && !group.example.replay.empty()) same->example = group.example;
}

Row& Row::operator+=(const Row& other) {
  cases += other.cases;
  ordinary += other.ordinary;
  ordinary_inconclusive += other.ordinary_inconclusive;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    in(direction).required |= other.in(direction).required;
    in(direction).verdicts += other.in(direction).verdicts;
  }
  for (const auto& [name, tensor] : other.tensors) tensors[name] += tensor;
  for (const auto& [name, counts] : other.properties) {
    properties[name].held += counts.held;
    properties[name].broken += counts.broken;
  }
  for (const auto& [name, count] : other.classes) classes[name] += count;
  for (const auto& [reason, count] : other.skipped) skipped[reason] += count;
  if (other.evidence) (evidence ? *evidence : evidence.emplace()) += *other.evidence;
  for (const FindingGroup& group : other.findings) add(group);
  return *this;
}

std::vector<Fault> faults_of(const Row& row) {
  // A report of the first release keeps its findings apart.
  const auto same_fault = [](const FindingGroup& a, const FindingGroup& b) {
    const Finding &x = a.example, &y = b.example;
    const bool both_bounds = x.property.ends_with("ward_bound") && y.property.ends_with("ward_bound");
    const bool same_cause = !y.explanation.empty()
                                ? x.explanation == y.explanation
                                : x.site == y.site && (x.explanation.empty() ? both_bounds : y.site != "");
    return x.site && y.site && same_cause && x.severity == y.severity && a.waiver == b.waiver;
  };
  std::vector<Fault> faults;
  for (const FindingGroup& group : row.findings) {
    const auto known = std::find_if(faults.begin(), faults.end(),
                                    [&](const Fault& fault) { return same_fault(*fault.finding, group); });
    if (known == faults.end()) {
      faults.push_back({&group});
      continue;
    }
    known->symptoms.push_back(&group);
    if (known->finding->example.replay.empty() && !group.example.replay.empty())
      std::swap(known->finding, known->symptoms.back());
  }
  return faults;
}

Row& BackendReport::row(std::string_view layer, std::string_view dtype, std::string_view contract) {
  if (contract.empty()) contract = dtype;
  for (Row& known : rows) {
    if (known.layer == layer && known.dtype == dtype && known.contract == contract) return known;
  }
  return rows.emplace_back(Row{std::string(layer), std::string(dtype), std::string(contract)});
}

BackendReport& Report::backend(std::string_view name) {
  for (BackendReport& known : backends) {
    if (known.name == name) return known;
  }
  return backends.emplace_back(BackendReport{std::string(name)});
}

Report start_report(std::string command, std::optional<std::uint64_t> seed) {
  return {.version = SEQPARITY_VERSION,
          .command = std::move(command),
          .machines = {this_machine()},
          .seed = seed};
}

BackendReport& add_backend(Report& report, const Backend& backend, bool named) {
  BackendReport& added = report.backend(backend.name);
  added.named = named;
  added.unavailable = backend.unavailable;
  if (!backend.unavailable.empty()) return added;
  if (!backend.code_path.empty()) added.code_paths = {backend.code_path};
  added.claims.clear();
  for (const Claim claim : backend.claims) added.claims.emplace_back(name_of(claim));
  return added;
}

void record(Report& report, const RowKey& key, const Outcome& outcome) {
  Row& row = row_of(report, key);
  const auto add = [&](Finding finding) {
    finding.site = finding.site.value_or("");
    const Waiver* waiver = find_waiver(report.waivers, key.backend, *key.layer, key.dtype, finding);
    row.add({std::move(finding), 1, waiver != nullptr ? std::optional(*waiver) : std::nullopt});
  };
  for (const Finding& finding : outcome.findings) add(finding);
  for (const Finding& finding : unsaid_findings(report.waivers, key, outcome)) add(finding);
  count_evidence(row, *key.layer, outcome);
  if (!outcome.skipped.empty()) {
    ++row.skipped[outcome.skipped];
    return;
  }

  const Judgement& judgement = outcome.judgement;
  ++row.cases;
  if (outcome.ordinary) {
    ++row.ordinary;
    const bool open =
        judgement.forward == Verdict::inconclusive || judgement.backward == Verdict::inconclusive;
    if (!outcome.failed() && judgement.worst() != Verdict::fail && (open || !judgement.worst())) {
      ++row.ordinary_inconclusive;
    }
  }
  if (judgement.forward) row.forward.verdicts.add(*judgement.forward);
  if (judgement.backward) row.backward.verdicts.add(*judgement.backward);
  const bool telling = is_in_every_class(row, outcome);
  // Drawn networks have any number of parts, which are counted together.
  const auto counted_as = [drawn = row.evidence && !row.evidence->classes.empty()](const std::string& name) {
    return drawn ? without_part(name) : name;
  };
  for (const TensorJudgement& tensor : judgement.tensors)
    row.tensors[counted_as(tensor.name)] += summary_of(tensor, telling);
  for (const std::string& name : judgement.not_judged) {
    row.tensors[counted_as(name)] +=
        {.direction = name.starts_with("grad_") ? Direction::backward : Direction::forward, .not_judged = 1};
  }
  for (const auto& [name, held] : outcome.properties)
    ++(held ? row.properties[name].held : row.properties[name].broken);
  for (const std::string& name : outcome.classes) ++row.classes[name];
}

}  // namespace seqparity
