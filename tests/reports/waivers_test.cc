#include "layers/all.h"
#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

Waiver waiver_of(const std::string& property) { return {"mine", "gru", property, "known"}; }

Report recorded_under(const Waivers& waivers, const std::vector<Outcome>& outcomes) {
  Report report = report_on_gru();
  report.waivers = waivers;
  for (const Outcome& outcome : outcomes) record(report, key_for(), outcome);
  return report;
}

TEST(Waivers, ReadFromAListOrAnObject) {
  const std::string list = R"([{"backend": "Mine", "Layer": "GRU", "property": "Forward_Bound", "reason": "r",
                                "dtype": "FLOAT32", "tensor": "Hidden"}])";
  const Waivers expected = {{"Mine", "gru", "forward_bound", "r", "float32", "hidden"}};
  EXPECT_TRUE(parse_waivers("\xef\xbb\xbf" + list + "\r\n", "w") == expected);
  EXPECT_TRUE(parse_waivers(R"({"format": "seqparity-waivers/1", "waivers": )" + list + "}", "w") ==
              expected);
}

TEST(Waivers, MistakesAreErrors) {
  const auto reading = [](const std::string& members) {
    return [=] { parse_waivers(R"([{"backend": "mine", "layer": "gru", )" + members + "}]", "w"); };
  };
  EXPECT_THAT(reading(R"("property": "isolation")"), refuses_with("w: waivers[0].reason is missing"));
  EXPECT_THAT(reading(R"("property": "isolation", "reason": " ")"), refuses_with("reason must say why"));
  EXPECT_THAT(reading(R"("property": "*", "reason": "r")"), refuses_with("no wildcards"));
  EXPECT_THAT(reading(R"("property": "isolaton", "reason": "r")"),
              refuses_with("did you mean \"isolation\"?"));
  const std::string valid = R"("property": "isolation", "reason": "r", )";
  EXPECT_THAT(reading(valid + R"("tensr": "hidden")"), refuses_with("did you mean \"tensor\"?"));
  EXPECT_THAT(reading(valid + R"("tensor": "hiden")"), refuses_with("did you mean \"hidden\"?"));
  EXPECT_THAT(reading(valid + R"("tensor": ["hidden"])"), refuses_with("must be a string, but is an array"));
  EXPECT_THAT(reading(valid + R"("layer": "lstm")"), refuses_with("given twice"));
  EXPECT_THAT(reading(valid), refuses_with("not valid JSON"));
}

TEST(Waivers, EveryFieldMustMatch) {
  const Waiver exact{"mine", "gru", "forward_bound", "known", "float32", "hidden", "origin_mode"};
  const auto waives = [](const Waiver& waiver) {
    return is_waived({waiver}, "mine", gru_layer(), DType::float32, failed_outcome().findings[0]);
  };
  EXPECT_TRUE(waives(exact));
  for (const auto field : {&Waiver::backend, &Waiver::layer, &Waiver::property}) {
    Waiver other = exact;
    other.*field += "2";
    EXPECT_FALSE(waives(other));
  }
  for (const auto field : {&Waiver::dtype, &Waiver::tensor, &Waiver::explanation}) {
    Waiver other = exact;
    other.*field = "other";
    EXPECT_FALSE(waives(other));
    other.*field = std::nullopt;
    EXPECT_TRUE(waives(other));
  }
}

TEST(Waivers, LetTheRunConformWithoutCountingAsPasses) {
  const Report report = recorded_under({waiver_of("forward_bound")}, {failed_outcome()});
  EXPECT_EQ(exit_code(report), 0);
  EXPECT_EQ(report.backends[0].rows[0].forward.verdicts.pass, 0);
  EXPECT_THAT(to_terminal(report), AllOf(HasSubstr("Conforms, with 1 waived finding"), HasSubstr("(known)")));
  EXPECT_THAT(to_junit(report), HasSubstr("<skipped message=\"waived\">"));
  const Outcome crash{.essential = failed_outcome().essential, .findings = {{.property = "no_crash"}}};
  EXPECT_EQ(exit_code(recorded_under({waiver_of("no_crash")}, {crash, outcome_of(Verdict::pass)})), 0);
  EXPECT_EQ(exit_code(recorded_under({waiver_of("no_crash")}, {crash})), 3);
}

TEST(Waivers, NeverHideAnotherKindOfFailure) {
  Outcome two_properties = failed_outcome();
  two_properties.findings.push_back({.property = "isolation"});
  EXPECT_EQ(exit_code(recorded_under({waiver_of("forward_bound")}, {two_properties})), 1);

  // The outcome's one finding is about hidden, and says nothing of the other tensors that failed.
  Outcome bad_gradient = failed_outcome();
  bad_gradient.judgement = outcome_of(Verdict::fail, Verdict::fail).judgement;
  EXPECT_EQ(exit_code(recorded_under({waiver_of("forward_bound")}, {bad_gradient})), 1);
  EXPECT_EQ(
      exit_code(recorded_under({waiver_of("forward_bound"), waiver_of("backward_bound")}, {bad_gradient})),
      0);

  Outcome two_outputs = failed_outcome();
  two_outputs.judgement.tensors.push_back(judged("final_hidden", Verdict::fail));
  Waiver narrow = waiver_of("forward_bound");
  EXPECT_EQ(exit_code(recorded_under({narrow}, {two_outputs})), 0);
  narrow.tensor = "hidden";
  EXPECT_EQ(exit_code(recorded_under({narrow}, {two_outputs})), 1);
}

TEST(Waivers, DoNotStandInForEvidenceThatIsMissingForOtherReasons) {
  const Outcome backward_only{.findings = {{.property = "backward_twice", .direction = Direction::backward}}};
  EXPECT_EQ(exit_code(recorded_under({waiver_of("backward_twice")}, {backward_only})), 3);
  // Every case was judged in spite of the failure, and none of them backward.
  Outcome leaking = outcome_of(Verdict::pass, {});
  leaking.findings = {{.property = "isolation", .direction = Direction::forward}};
  EXPECT_EQ(exit_code(recorded_under({waiver_of("isolation")}, {leaking})), 3);
}

TEST(Waivers, AreStaleOnlyIfTheRunCoveredThem) {
  Waiver other_type = waiver_of("isolation");
  other_type.dtype = "float64";
  const Report report = recorded_under({waiver_of("isolation"),
                                        waiver_of("forward_bound"),
                                        waiver_of("large_indices"),
                                        other_type,
                                        {"theirs", "gru", "isolation", "known"},
                                        {"mine", "lstm", "isolation", "known"}},
                                       {failed_outcome()});
  EXPECT_TRUE(stale_waivers(report) == Waivers{waiver_of("isolation")});
  EXPECT_THAT(to_terminal(report), HasSubstr("may no longer be needed: mine, gru, isolation"));
  EXPECT_EQ(exit_code(report), 0);
}

}  // namespace
}  // namespace seqparity
