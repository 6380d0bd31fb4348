// The rule of evidence, on outcomes that are made up.

#include "layers/all.h"
#include "reports/merge.h"
#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

using enum Verdict;

Report declaring(const Support& support) {
  Report report = start_report("check", 7);
  add_backend(report, {.name = "mine"});
  declare(report, "mine", support);
  return report;
}

Outcome outside(const std::string& essential, Outcome outcome) {
  std::erase(outcome.essential, essential);
  return outcome;
}

Outcome with(const std::string& tensor, Verdict verdict, Outcome outcome = outcome_of(pass)) {
  outcome.judgement.tensors.push_back(judged(tensor, verdict));
  return outcome;
}

auto says(const std::string& words) { return ElementsAre(HasSubstr(words)); }

TEST(Evidence, EachTypeAndDeclaredDirectionNeedsPasses) {
  Report report = report_on_gru();
  record(report, key_for(), outcome_of(pass, {}));
  record(report, key_for("mine", DType::float64), outcome_of(pass, pass));
  EXPECT_THAT(decide(report).reasons, says("gru float32: backward was declared, but no gradient was judged"));
  record(report, key_for(), outcome_of(pass, pass));
  EXPECT_EQ(exit_code(report), 0);

  Report forward_only = report_on_gru("mine", false);
  record(forward_only, key_for(), outcome_of(pass, {}));
  EXPECT_EQ(exit_code(forward_only), 0);
}

TEST(Evidence, EachEssentialClassNeedsAPass) {
  for (const std::string& essential : outcome_of(pass).essential) {
    Report report = report_on_gru("mine", false);
    record(report, key_for(), outside(essential, outcome_of(pass, {})));
    EXPECT_THAT(decide(report).reasons, says("no such case was drawn")) << essential;
    record(report, key_for(), {.skipped = "no", .essential = {essential}});
    EXPECT_THAT(decide(report).reasons, says("the kernel declined all")) << essential;
    Outcome wide = outcome_of(inconclusive, {});
    wide.ordinary = false;
    record(report, key_for(), wide);
    EXPECT_THAT(decide(report).reasons, says("the bounds were too wide")) << essential;
    record(report, key_for(), outcome_of(pass, {}));
    EXPECT_EQ(exit_code(report), 0) << essential;
  }
}

TEST(Evidence, ADeclaredLimitTakesThePlaceOfItsClass) {
  Report report = declaring({.layer = &gru_layer(), .backward = false, .limits = {.max_steps = 1}});
  Outcome one_step = outside("several_steps", outcome_of(pass, {}));
  record(report, key_for(), one_step);
  EXPECT_THAT(decide(report).reasons, says("an initial state that is not zero"));
  one_step.essential.emplace_back("live_state");
  record(report, key_for(), one_step);
  EXPECT_EQ(exit_code(report), 0);
}

TEST(Evidence, ZerosAndIntermediatesAreNoForwardPass) {
  Report report = report_on_gru("mine", false);
  Outcome outcome = with("batch_gate", pass, outcome_of(pass, {}));
  outcome.judgement.tensors[0].all_zero = true;
  record(report, key_for(), outcome);
  EXPECT_THAT(decide(report).reasons, says("no forward pass"));
}

TEST(Evidence, ATensorThatIsEverReturnedNeedsPassesInEveryClass) {
  Report report = report_on_gru();
  record(report, key_for(), outcome_of(pass));
  record(report, key_for(), outside("several_steps", with("final_hidden", pass)));
  EXPECT_THAT(decide(report).reasons, says("no pass for final_hidden on several steps"));
  record(report, key_for(), with("final_hidden", pass));
  EXPECT_EQ(exit_code(report), 0);
}

TEST(Evidence, EachWeightsGradientIsNeededUnlessDeclaredAbsent) {
  Report report = declaring({.layer = &gru_layer(), .backward = true});
  Outcome outcome = with("grad_gate_weight", pass);
  outcome.judgement.not_judged = {"grad_state_weight", "grad_bias"};
  record(report, key_for(), outcome);
  EXPECT_THAT(decide(report).reasons, says("but grad_state_weight was never returned"));
  record(report, key_for(), with("grad_state_weight", pass));
  EXPECT_EQ(exit_code(report), 0);
  EXPECT_THAT(to_terminal(report), HasSubstr("not judged: grad_bias"));
}

TEST(Evidence, ARowsInconclusiveCasesMayExceedFivePercentOnlyByChance) {
  Report report = report_on_gru();
  for (int i = 0; i < 1000; ++i) record(report, key_for("mine", DType::float64), outcome_of(pass));
  for (int i = 0; i < 72; ++i) record(report, key_for(), outcome_of(pass));
  for (int i = 0; i < 8; ++i) record(report, key_for(), outcome_of(pass, inconclusive));
  Outcome extreme = outcome_of(inconclusive, inconclusive);
  extreme.ordinary = false;
  record(report, key_for(), extreme);
  EXPECT_EQ(exit_code(report), 0);
  record(report, key_for(), outcome_of(suspect, inconclusive));
  EXPECT_THAT(decide(report).reasons,
              says("gru float32: backward is inconclusive in 9 of 81 ordinary cases"));
}

TEST(Evidence, ShardsCoverTheClassesTogether) {
  std::vector<NamedReport> shards;
  for (const char* lacking : {"several_steps", "several_sequences"}) {
    Report shard = report_on_gru();
    shard.shards = {2, {std::ssize(shards) + 1}};
    record(shard, key_for(), outside(lacking, outcome_of(pass)));
    EXPECT_EQ(exit_code(shard), 3);
    shards.push_back({lacking, parse_report(to_json(shard), lacking)});
  }
  EXPECT_EQ(exit_code(merge(shards)), 0);
}

/// As the first release wrote it: with no record of evidence.
Report stored(const Layer& layer, int passes, int undecided) {
  Report report = start_report("check", 7);
  add_backend(report, {.name = "mine"});
  const RowKey key{"mine", &layer, DType::float32};
  row_of(report, key).forward.required = true;
  for (int i = 0; i < passes + undecided; ++i)
    record(report, key, outside("several_steps", outcome_of(i < passes ? pass : inconclusive, {})));
  return report;
}

TEST(Evidence, StoredReportsKeepTheirVerdicts) {
  EXPECT_EQ(exit_code(stored(gru_layer(), 1, 0)), 0);
  EXPECT_EQ(exit_code(stored(gru_layer(), 0, 0)), 3);
  EXPECT_EQ(exit_code(stored(gru_layer(), 18, 1)), 3);
  EXPECT_EQ(exit_code(merge({{"weak", stored(gru_layer(), 18, 1)}, {"easy", stored(lstm_layer(), 99, 0)}})),
            3);
}

TEST(Evidence, EveryFormStatesTheResolution) {
  Report report = report_on_gru();
  record(report, key_for(), outcome_of(pass));
  Outcome coarse = outcome_of(pass);
  coarse.judgement.tensors[0].resolution = 0.0078125;
  record(report, key_for(), coarse);
  for (const auto write : {to_terminal, to_markdown, to_junit, to_html})
    EXPECT_THAT(write(report), ::testing::ContainsRegex("1.53e-05 (to |\\()0.00781"));
}

}  // namespace
}  // namespace seqparity
