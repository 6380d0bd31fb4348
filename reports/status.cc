#include "reports/status.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "reports/evidence.h"
#include "reports/summary.h"

namespace seqparity {
namespace {

/// Keeps only the reasons for the worst status.
void note(Decision& decision, Status status, const std::string& reason = "") {
  if (status < decision.status) return;
  if (status > decision.status) decision = {status};
  if (!reason.empty()) decision.reasons.push_back(reason);
}

void include(Decision& decision, const Decision& part, const std::string& name) {
  note(decision, part.status);
  for (const std::string& reason : part.reasons) note(decision, part.status, text(name, ": ", reason));
}

bool was_tested(const Row& row, const std::string& property) {
  if (property == "forward_bound") return row.forward.verdicts.total() > 0;
  if (property == "backward_bound") return row.backward.verdicts.total() > 0;
  // These have no experiment of their own: every case tests them.
  const bool always = ends_the_call(property) || property == "likely_bound";
  return always ? row.cases > 0 : row.properties.contains(property);
}

std::string missing_shards(const Shards& shards) {
  constexpr std::size_t kMostListed = 8;
  const Index missing = shards.count - std::ssize(shards.present);
  std::vector<std::string> listed;
  for (Index i = 1; i <= shards.count && listed.size() < kMostListed; ++i) {
    if (!contains(shards.present, i)) listed.push_back(text(i));
  }
  if (missing > std::ssize(listed)) listed.emplace_back("...");
  return text(missing, " of ", shards.count, " shards ", missing == 1 ? "is" : "are",
              " missing: ", join(listed));
}

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 4> kNames = {"not run", "conforms", "undecided", "fails"};
  return kNames.at(static_cast<std::size_t>(status));
}

int Decision::exit_code() const { return status == Status::conforms ? 0 : status == Status::fails ? 1 : 3; }

Standing standing_of(const Report& report, const FindingGroup& group) {
  if (group.waiver) return Standing::waived;
  return report.strict || group.example.severity == Severity::failure ? Standing::failure : Standing::warning;
}

Decision decide(const Report& report, const Row& row) {
  Decision decision;
  for (const FindingGroup& group : row.findings) {
    if (standing_of(report, group) == Standing::failure) {
      note(decision, Status::fails,
           text(group.example.property, " is broken in ", counted(group.count, "case")));
    }
  }
  if (has_passed(row, Direction::forward) || has_passed(row, Direction::backward))
    note(decision, Status::conforms);
  for (const std::string& reason : missing_evidence(row)) note(decision, Status::undecided, reason);
  return decision;
}

Decision decide(const Report& report, const BackendReport& backend) {
  Decision decision;
  if (!backend.unavailable.empty()) {
    if (backend.named) note(decision, Status::undecided, "unavailable: " + backend.unavailable);
    if (backend.rows.empty()) return decision;
  }
  for (const Row& row : backend.rows) include(decision, decide(report, row), title_of(row));
  for (const std::string& reason : missing_evidence(backend)) note(decision, Status::undecided, reason);
  if (decision.status == Status::not_run) note(decision, Status::undecided, "no case was decided");
  return decision;
}

Decision decide(const Report& report) {
  Decision decision;
  for (const BackendReport& backend : report.backends)
    include(decision, decide(report, backend), backend.name);
  for (const SelftestRow& row : report.selftest) {
    const std::string problem = problem_with(row);
    problem.empty() ? note(decision, Status::conforms)
                    : note(decision, Status::fails, row.kernel + ": " + problem);
  }
  for (const std::string& reason : report.failures) note(decision, Status::fails, reason);
  for (const std::string& reason : report.undecided) note(decision, Status::undecided, reason);
  if (report.shards.merged && std::ssize(report.shards.present) < report.shards.count) {
    // Worth saying even beside failures.
    note(decision, Status::undecided);
    decision.reasons.push_back(missing_shards(report.shards));
  }
  if (decision.status == Status::not_run) note(decision, Status::undecided, "nothing was run");
  return decision;
}

Waivers stale_waivers(const Report& report) {
  Waivers stale;
  for (const Waiver& waiver : report.waivers) {
    bool tested = false;
    bool matched = false;
    for (const BackendReport& backend : report.backends) {
      for (const Row& row : backend.rows) {
        // A model's parts are named after their backend.
        if (!(backend.name + " ").starts_with(waiver.backend + " ") || row.layer != waiver.layer) continue;
        tested |= waiver.dtype.value_or(row.dtype) == row.dtype && was_tested(row, waiver.property);
        for (const FindingGroup& group : row.findings) matched |= group.waiver == waiver;
      }
    }
    if (tested && !matched) stale.push_back(waiver);
  }
  return stale;
}

std::string problem_with(const SelftestRow& row) {
  // A fault that may be only a warning may also be proved. A warning on a correct kernel does not reject it.
  const bool as_expected = row.observed == row.expected ||
                           (row.expected == Expectation::warning && row.observed == Expectation::fail) ||
                           (row.expected == Expectation::pass && row.observed == Expectation::warning);
  if (!as_expected) return text("expected ", name_of(row.expected), ", but observed ", name_of(row.observed));
  if (row.grade == DiagnosisGrade::wrong) return "wrong diagnosis: " + row.diagnosis;
  return row.replay_reproduces == false ? "the saved case does not reproduce the failure" : "";
}

SelftestTotals selftest_totals(const std::vector<SelftestRow>& rows) {
  SelftestTotals totals{.scores = {{"seqparity"}}};
  for (const Tolerance& tolerance : fixed_tolerances()) totals.scores.push_back({tolerance.name});
  for (const SelftestRow& row : rows) {
    const bool faulty = row.expected == Expectation::fail || row.expected == Expectation::warning;
    ++(faulty ? totals.faulty : totals.correct);
    const bool flagged = row.observed == Expectation::fail || (faulty && row.observed == row.expected);
    for (SelftestScore& score : totals.scores) {
      const bool ours = &score == totals.scores.data();
      if (ours ? flagged : contains(row.rejected_by, score.rule)) ++(faulty ? score.caught : score.rejected);
    }
    totals.diagnosed_right += row.grade == DiagnosisGrade::right;
    totals.diagnosed_wrong += row.grade == DiagnosisGrade::wrong;
    totals.replayed += row.replay_reproduces.has_value();
    totals.reproduced += row.replay_reproduces.value_or(false);
  }
  return totals;
}

}  // namespace seqparity
