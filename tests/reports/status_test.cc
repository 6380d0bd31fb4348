#include "layers/all.h"
#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

using enum Verdict;

TEST(Status, ARunThatDecidedNothingNeverConforms) {
  Report report = start_report("fuzz");
  EXPECT_THAT(decide(report).reasons, ElementsAre("nothing was run"));
  add_backend(report, {.name = "cuda", .unavailable = "no device"}, false);
  EXPECT_EQ(exit_code(report), 3);
  add_backend(report, {.name = "mine"});
  record(report, key_for(), {.skipped = "too wide"});
  EXPECT_THAT(decide(report).reasons, ElementsAre("mine: no case was decided"));
  record(report, key_for(), outcome_of(pass, {}));
  EXPECT_EQ(exit_code(report), 0);
}

TEST(Status, AnUnavailableBackendMattersOnlyIfNamed) {
  for (const bool named : {false, true}) {
    Report report = report_on_gru();
    record(report, key_for(), outcome_of(pass));
    add_backend(report, {.name = "cuda", .supports = {{&gru_layer()}}, .unavailable = "no device"}, named);
    EXPECT_EQ(exit_code(report), named ? 3 : 0);
  }
}

TEST(Status, SuspectIsEvidenceButFailsWhenStrict) {
  Report report = report_on_gru();
  record(report, key_for(), outcome_of(suspect, suspect));
  EXPECT_EQ(exit_code(report), 0);
  EXPECT_THAT(to_terminal(report), HasSubstr("Conforms, with 1 warning."));
  report.strict = true;
  EXPECT_EQ(exit_code(report), 1);
}

TEST(Status, AFailureOutranksAllElse) {
  Report report = report_on_gru();
  report.undecided = {"interrupted"};
  record(report, key_for(), outcome_of(pass));
  EXPECT_EQ(exit_code(report), 3);
  record(report, key_for(), {.findings = {{.property = "no_crash"}}});
  EXPECT_EQ(exit_code(report), 1);
}

TEST(Status, AFailureMayBelongToNoBackend) {
  Report report = start_report("golden verify");
  report.failures = {"a file has changed"};
  EXPECT_EQ(exit_code(parse_report(to_json(report), "r")), 1);
  for (const auto write : {to_terminal, to_markdown, to_junit, to_html}) {
    EXPECT_THAT(write(report), HasSubstr("a file has changed"));
  }
}

TEST(Status, AFailedVerdictNeedsNoFinding) {
  for (const Outcome& outcome : {outcome_of(pass, fail), Outcome{.judgement = {.backward = fail}}}) {
    Report report = report_on_gru();
    record(report, key_for(), outcome_of(pass));
    record(report, key_for(), outcome);
    EXPECT_THAT(decide(report).reasons, ElementsAre("mine: gru float32: backward_bound is broken in 1 case"));
  }
}

TEST(Record, KeepsTheWorstAndGroupsFindings) {
  Report report = report_on_gru();
  Outcome unsaved = failed_outcome();
  unsaved.findings[0].replay.clear();
  Outcome long_one = outcome_of(pass);
  long_one.judgement.tensors[0].ratio_by_step.assign(1000, 0.5);
  long_one.judgement.tensors[0].ratio_by_step[900] = NAN;
  for (const Outcome& outcome : {unsaved, failed_outcome(), failed_outcome("other"), long_one}) {
    record(report, key_for(), outcome);
  }
  const Row& row = report.backends[0].rows.at(0);
  ASSERT_EQ(row.findings.size(), 2U);
  EXPECT_EQ(row.findings[0].count, 2);
  EXPECT_THAT(row.findings[0].example.replay, HasSubstr("replay"));
  EXPECT_EQ(row.classes.at("width:17"), 4);
  const TensorSummary& hidden = row.tensors.at("hidden");
  EXPECT_EQ(hidden.verdicts.fail, 3);
  EXPECT_EQ(hidden.worst->ratio, 40);
  ASSERT_EQ(hidden.by_step.size(), 36U);
  EXPECT_EQ(hidden.by_step[2].ratio, 40);
  EXPECT_EQ(hidden.by_step.back().from_step, 896);
  EXPECT_TRUE(std::isnan(hidden.by_step.back().ratio));
}

TEST(Selftest, FailsOnAMissAFalseAlarmAWrongDiagnosisOrABadReplay) {
  const auto code_for = [](const SelftestRow& row) { return exit_code({.selftest = {row}}); };
  using E = Expectation;
  EXPECT_EQ(code_for({.expected = E::fail, .observed = E::fail}), 0);
  EXPECT_EQ(code_for({.expected = E::warning, .observed = E::fail}), 0);
  EXPECT_EQ(code_for({.expected = E::fail, .observed = E::warning}), 1);
  EXPECT_EQ(code_for({.expected = E::warning, .observed = E::pass}), 1);
  EXPECT_EQ(code_for({.expected = E::pass, .observed = E::fail}), 1);
  EXPECT_EQ(code_for({.expected = E::pass, .observed = E::undecided}), 1);
  EXPECT_EQ(code_for({.observed = E::fail, .grade = DiagnosisGrade::wrong}), 1);
  EXPECT_EQ(code_for({.observed = E::fail, .replay_reproduces = false}), 1);
}

TEST(Selftest, ScoresEachRule) {
  using E = Expectation;
  const SelftestTotals totals =
      selftest_totals({{.observed = E::fail, .rejected_by = {"1e-4"}},
                       {.expected = E::warning, .observed = E::warning},
                       {.observed = E::warning},
                       {.expected = E::pass, .observed = E::pass, .rejected_by = {"1e-4"}}});
  std::vector<std::string> scores;
  scores.reserve(totals.scores.size());
  for (const SelftestScore& score : totals.scores) scores.push_back(text(score.caught, "/", score.rejected));
  EXPECT_THAT(scores, ElementsAre("2/0", "0/0", "1/1", "0/0"));
  EXPECT_EQ(totals.faulty, 3);
}

}  // namespace
}  // namespace seqparity
