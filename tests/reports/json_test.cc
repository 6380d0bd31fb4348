#include <bit>

#include "layers/all.h"
#include "reports/messages.h"
#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

TEST(ReportJson, ReadsBackWhatItWrote) {
  const Report report = parse_report(to_json(full_report()), "r");
  EXPECT_EQ(to_json(report), to_json(full_report()));
  EXPECT_EQ(to_html(report), to_html(full_report()));
  EXPECT_EQ(report.seed, UINT64_MAX);
  EXPECT_THAT(report.backends[0].rows[0].findings[1].example.heat_map.ratios,
              ElementsAre(0, 0.5, 40, 1e4, INFINITY, ::testing::IsNan()));
  EXPECT_EQ(exit_code(parse_report(to_json(full_report(std::string(kAwkward))), "r")), 1);
}

Report parsed_after(const std::string& old, const std::string& replacement) {
  std::string json = to_json(full_report());
  return parse_report(json.replace(json.find(old), old.size(), replacement), "r");
}

TEST(ReportJson, TheStatusComesFromTheFindingsNotTheFile) {
  EXPECT_EQ(exit_code(parsed_after(R"("status": "fails")", R"("status": "conforms", "later_key": 1)")), 1);
}

TEST(ReportJson, DamageIsNamed) {
  const auto reading = [](const std::string& old, const std::string& replacement) {
    return [=] { parsed_after(old, replacement); };
  };
  EXPECT_THAT(reading("report/1", "report/2"),
              refuses_with("r: format must be \"seqparity-report/1\", but is"));
  EXPECT_THAT(reading(R"("cases": 4)", R"("cases": -4)"),
              refuses_with("backends[0].rows[0].cases must be a count"));
  EXPECT_THAT(reading(R"("cases": 4)", R"("case": 4)"), refuses_with("backends[0].rows[0].cases is missing"));
  EXPECT_THAT(reading(R"("rows": 2)", R"("rows": 200)"),
              refuses_with("heat_map is 200 x 3, but has 6 ratios"));
  EXPECT_THAT(reading("[2]", "[4]"), refuses_with("shards.present must list shards from 1 to 3"));
  EXPECT_THAT(reading(R"("failure")", R"("bad")"), refuses_with("must be one of warning, failure"));
  EXPECT_THAT(reading("{", "{\"a\":" + std::string(100'000, '[')), refuses_with("nested 32 deep"));
  EXPECT_THAT([] { parse_report(to_json(full_report()).substr(0, 900), "r"); },
              refuses_with("r: not valid JSON"));
  EXPECT_THAT([] { parse_report("[]", "r"); }, refuses_with("the file must be an object"));
}

TEST(Messages, AnOutcomeComesThrough) {
  Outcome outcome = failed_outcome();
  outcome.skipped = kAwkward;
  outcome.judgement.not_judged = {"cell"};
  TensorJudgement& tensor = outcome.judgement.tensors[0];
  tensor.first = {.got = NAN, .expected = -0.0, .bound = INFINITY};
  tensor.outside = 5;
  tensor.all_zero = true;
  const Outcome decoded = decode_outcome(encode_outcome(outcome));
  EXPECT_EQ(encode_outcome(decoded), encode_outcome(outcome));
  EXPECT_TRUE(std::isnan(decoded.judgement.tensors.at(0).first->got));
  EXPECT_EQ(decoded.skipped, kAwkward);
  EXPECT_EQ(decoded.properties, outcome.properties);
  EXPECT_EQ(decoded.findings.at(0).replay, outcome.findings[0].replay);
}

TEST(Messages, AnyOtherLengthIsRefused) {
  const std::string bytes = encode_outcome(failed_outcome());
  for (std::size_t size = 0; size < bytes.size(); ++size)
    ASSERT_THROW(decode_outcome(bytes.substr(0, size)), Error);
  EXPECT_THROW(decode_outcome(bytes + "x"), Error);
  EXPECT_THROW(decode_outcome(std::string(bytes.size(), '\xff')), Error);
}

TEST(Messages, ATaskKeepsItsExplanation) {
  const Explanation cause{"formula:cell", "words", "cell", EditKey{2, "cell", "key", 0.1}};
  const Task task = decode_task(encode_task({.kind = Task::Kind::explain, .confirm = cause}));
  EXPECT_EQ(task.kind, Task::Kind::explain);
  EXPECT_EQ(task.confirm->edit, cause.edit);
}

TEST(Json, TheSymptomsOfAFaultStandUnderItsFinding) {
  Report report;
  const auto finding = [](const char* property, const char* explanation) {
    return Finding{.property = property, .explanation = explanation};
  };
  record(report, {"mine", &gru_layer()},
         {.findings = {finding("forward_bound", "gate_order"), finding("no_hang", "hangs"),
                       finding("backward_bound", "gate_order")}});
  const Report again = parse_report(to_json(report), "report");
  const std::vector<Fault> faults = faults_of(again.backends[0].rows[0]);
  ASSERT_EQ(faults.size(), 2U);
  ASSERT_EQ(faults[0].symptoms.size(), 1U);
  EXPECT_EQ(faults[0].symptoms[0]->example.property, "backward_bound");
  EXPECT_EQ(to_json(again), to_json(report));
  EXPECT_NE(to_terminal(report).find("backward_bound in 1 case"), std::string::npos);
}

}  // namespace
}  // namespace seqparity
