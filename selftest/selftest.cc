#include "selftest/selftest.h"

#include <algorithm>
#include <future>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"
#include "fuzz/classes.h"
#include "fuzz/cut.h"
#include "harness/commands/gate.h"
#include "oracle/end_to_end.h"
#include "reports/status.h"
#include "selftest/kernels/kernels.h"

namespace seqparity {
namespace {

Expectation expectation_of(const SelftestKernel& kernel) {
  if (kernel.expect == SelftestKernel::Expect::fail) return Expectation::fail;
  return kernel.expect == SelftestKernel::Expect::warning ? Expectation::warning : Expectation::pass;
}

/// The size of the small case, and whether it still fails when it comes from a file into a fresh process.
void note_small_case(const Candidate& candidate, const Settings& settings, const Case& small,
                     SelftestRow& row) {
  const std::vector<fuzz::Piece> pieces = fuzz::pieces_of(small);
  row.shrunk_sequences = std::ssize(pieces);
  row.shrunk_rows = 0;
  for (const fuzz::Piece& piece : pieces) {
    *row.shrunk_rows += piece.ranges.empty() ? 1 : 0;
    for (const fuzz::RowRange& range : piece.ranges) *row.shrunk_rows += range.count;
  }
  const Case saved = decode_case(encode_case(small), "the small case");
  const Outcome replayed = candidate.runner()->ask(saved, {}, timeout_for(saved, settings)).outcome;
  row.replay_reproduces = row.observed == Expectation::fail ? replayed.failed() : !replayed.findings.empty();
}

/// The fixed tolerances that reject a kernel on any ordinary case of the gate. Any test notices a crash, a
/// hang or an error, whatever its tolerance.
std::vector<std::string> tolerances_against(const Candidate& candidate, const Batch& batch,
                                            const std::vector<fuzz::Recipe>& recipes,
                                            const Settings& settings) {
  std::vector<std::string> all;
  for (const Tolerance& tolerance : fixed_tolerances()) all.push_back(tolerance.name);
  std::vector<std::string> names;
  const std::unique_ptr<CaseRunner> runner = candidate.runner();
  for (const fuzz::Recipe& recipe : recipes) {
    if (names.size() == all.size() || settings.interrupted()) break;
    const Case subject = batch.draw(recipe);
    if (!fuzz::has_ordinary_values(subject)) continue;
    const Answer answer = runner->ask(subject, {.kind = Task::Kind::run}, settings.timeout);
    add_new(names, answer.outcome.failed() && answer.result.empty()
                       ? all
                       : rejecting_tolerances(subject, answer.result));
  }
  return names;
}

SelftestRow try_out(const SelftestKernel& kernel, const std::filesystem::path& program,
                    const Settings& settings) {
  SelftestRow row{.kernel = kernel.backend.name, .kind = kernel.kind, .expected = expectation_of(kernel)};
  const Candidate candidate{kernel.backend, program};
  Report report = start_report("check", settings.seed);
  start_coverage(report, candidate.backend, settings);
  Batch batch(candidate, settings, report);

  std::optional<Finding> lead;
  std::optional<Case> small;
  const auto recorded = [&](Outcome outcome) {
    ++row.cases;
    const Finding* finding = leading_finding(outcome);
    if (finding == nullptr || (lead && lead->severity >= finding->severity)) return;
    lead = *finding;
    small = batch.triage().last_shrunk();
  };
  const auto failed = [&] { return lead && lead->severity == Severity::failure; };
  const std::vector<fuzz::Recipe> recipes = gate_recipes(candidate.backend, settings);
  auto tolerances =
      std::async(std::launch::async, [&] { return tolerances_against(candidate, batch, recipes, settings); });
  check(batch, recipes, recorded);
  row.rejected_by = tolerances.get();
  for (const fuzz::Recipe& recipe : large_recipes(candidate.backend, settings)) {
    if (kernel.needs_large && !failed()) check(batch, {recipe}, recorded);
  }

  const bool conforms = decide(report).status == Status::conforms;
  row.observed = lead ? Expectation::warning : Expectation::pass;
  if (!conforms) row.observed = failed() ? Expectation::fail : Expectation::undecided;
  if (!lead) return row;
  row.property = lead->property;
  row.explanation = lead->explanation;
  row.diagnosis = lead->diagnosis.empty() ? lead->message : lead->diagnosis;
  if (!row.explanation.empty())
    row.grade = contains(kernel.causes, row.explanation) ? DiagnosisGrade::right : DiagnosisGrade::wrong;
  if (small) note_small_case(candidate, settings, *small, row);
  return row;
}

void require_small_case(const SelftestKernel& kernel, const SelftestRow& row, Report& report) {
  constexpr Index kMostSequences = 3;
  constexpr Index kMostRows = 8;
  if (row.observed != Expectation::fail || !kernel.needs_more.empty()) return;
  if (row.shrunk_sequences <= kMostSequences && row.shrunk_rows <= kMostRows) return;
  report.failures.push_back(text(row.kernel, " shrank only to ", *row.shrunk_sequences, " sequences and ",
                                 *row.shrunk_rows, " rows, but at most ", kMostSequences, " and ", kMostRows,
                                 " may be left"));
}

void require_diagnoses(Report& report) {
  constexpr Index kLeastPercent = 80;
  const SelftestTotals totals = selftest_totals(report.selftest);
  if (100 * totals.diagnosed_right >= kLeastPercent * totals.faulty) return;
  report.failures.push_back(text(totals.diagnosed_right, " of ", totals.faulty,
                                 " faulty kernels got the right diagnosis, but at least ", kLeastPercent,
                                 "% must"));
}

}  // namespace

void run_selftest(const std::filesystem::path& program, const Settings& settings,
                  const std::vector<std::string>& kernels, Report& report) {
  std::vector<std::string> known = {"faulty", "correct"};
  for (const SelftestKernel& kernel : selftest_kernels()) known.push_back(kernel.backend.name);
  for (const std::string& name : kernels) {
    if (!contains(known, name)) throw Error(unknown_name("kernel", name, known));
  }
  Settings each = settings;
  each.stop_at_first_failure = true;
  for (const SelftestKernel& kernel : selftest_kernels()) {
    const std::string& name = kernel.backend.name;
    if (!kernels.empty() && !contains(kernels, name) && !contains(kernels, name.substr(0, name.find('/'))))
      continue;
    if (kernel.needs_large && !settings.large) {
      report.notes.push_back(kernel.backend.name + " was not run: it needs --large");
      continue;
    }
    SelftestRow row = try_out(kernel, program, each);
    if (settings.interrupted()) return;
    require_small_case(kernel, row, report);
    report.selftest.push_back(std::move(row));
  }
  if (kernels.empty() || contains(kernels, "faulty")) require_diagnoses(report);
}

}  // namespace seqparity
