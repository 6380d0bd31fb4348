#include "reports/merge.h"

#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

NamedReport shard_with(Index index, const Outcome& outcome = outcome_of(Verdict::pass)) {
  Report report = report_on_gru();
  report.shards = {3, {index}};
  record(report, key_for(), outcome);
  return {text(index, ".json"), report};
}

TEST(Merge, ShardsGiveWhatOneRunWouldInAnyOrderOrGrouping) {
  Outcome later = failed_outcome();
  later.findings[0].message = "a later one";
  const std::vector<Outcome> outcomes = {outcome_of(Verdict::suspect), failed_outcome(), later};
  Report whole = report_on_gru();
  whole.shards = {3, {1, 2, 3}, true};
  for (const Outcome& outcome : outcomes) record(whole, key_for(), outcome);
  const NamedReport first = shard_with(1, outcomes[0]);
  const NamedReport second = shard_with(2, outcomes[1]);
  const NamedReport third = shard_with(3, outcomes[2]);
  EXPECT_EQ(to_json(merge({third, first, second})), to_json(whole));
  EXPECT_EQ(to_json(merge({third, {"two", merge({first, second})}})), to_json(whole));
}

TEST(Merge, AMissingShardLeavesItUndecided) {
  EXPECT_EQ(exit_code(shard_with(1).report), 0);
  const Report partial = merge({shard_with(1), shard_with(3)});
  EXPECT_EQ(exit_code(partial), 3);
  EXPECT_THAT(to_terminal(partial), HasSubstr("1 of 3 shards is missing: 2"));
  const Report failing = merge({shard_with(1, failed_outcome())});
  EXPECT_EQ(exit_code(failing), 1);
  EXPECT_THAT(to_terminal(failing), HasSubstr("2 of 3 shards are missing: 2, 3"));
}

TEST(Merge, RefusesWhatWouldCountTwice) {
  EXPECT_THAT([] { merge({shard_with(1), shard_with(1)}); }, refuses_with("shard 1/3 is also in 1.json"));
  EXPECT_THAT([] { merge({{"a", report_on_gru()}, {"b", report_on_gru()}}); },
              refuses_with("b: \"mine gru float32\" is also in a"));
  EXPECT_EQ(merge({{"a", report_on_gru()}, {"b", report_on_gru("theirs")}}).backends.size(), 2U);
}

TEST(Merge, RefusesReportsThatDoNotBelongTogether) {
  const auto merging_after = [](void (*change)(Report&)) {
    return [=] {
      NamedReport other = shard_with(2);
      change(other.report);
      merge({shard_with(1), other});
    };
  };
  EXPECT_THAT(merging_after([](Report& report) { report.seed = 8; }),
              refuses_with("2.json: its seed is \"8\", but that of 1.json is \"7\""));
  EXPECT_THAT(merging_after([](Report& report) { report.version = "9"; }), refuses_with("version"));
  EXPECT_THAT(merging_after([](Report& report) { report.command = "fuzz"; }), refuses_with("command"));
  EXPECT_THAT(merging_after([](Report& report) { report.shards.count = 4; }), refuses_with("shard count"));
  EXPECT_THAT(merging_after([](Report& report) { report.strict = true; }), refuses_with("strictness"));
  EXPECT_THAT(merging_after([](Report& report) { report.waivers = {{}}; }), refuses_with("waivers"));
  EXPECT_THAT(merging_after([](Report& report) { report.backends[0].name = "theirs"; }),
              refuses_with("backends"));
}

TEST(Merge, RefusesShardsOfUnlikeCampaigns) {
  const auto merging_after = [](void (*change)(BackendReport&)) {
    return [=] {
      std::vector<NamedReport> shards = {shard_with(1), shard_with(2)};
      for (NamedReport& shard : shards) shard.report.backends[0].campaign = "60 cases";
      change(shards[1].report.backends[0]);
      merge(shards);
    };
  };
  EXPECT_NO_THROW(merging_after([](BackendReport&) {})());
  EXPECT_THAT(merging_after([](BackendReport& b) { b.campaign = "2 cases"; }), refuses_with("campaign"));
  EXPECT_THAT(merging_after([](BackendReport& b) { b.campaign.reset(); }), refuses_with("campaign"));
  EXPECT_THAT(merging_after([](BackendReport& b) { b.rows[0].layer = "lstm"; }), refuses_with("layers"));
  EXPECT_THAT(merging_after([](BackendReport& b) { b.claims.clear(); }), refuses_with("claims"));
  EXPECT_THAT(merging_after([](BackendReport& b) { b.rows[0].evidence->limits = {"one step"}; }),
              refuses_with("limits"));
  EXPECT_THAT(merging_after([](BackendReport& b) { b.rows[0].backward.required = false; }),
              refuses_with("backward"));
}

TEST(Merge, AShardWhoseMachineLackedTheBackendIsNotForgotten) {
  NamedReport lacking = shard_with(2);
  lacking.report.backends = {{.name = "mine", .unavailable = "no device"}};
  lacking.report.machines[0].cpu = "another";
  const Report merged = merge({shard_with(1), lacking, shard_with(3)});
  EXPECT_THAT(decide(merged).reasons, ElementsAre("mine: unavailable: no device"));
  EXPECT_EQ(merged.machines.size(), 2U);
}

}  // namespace
}  // namespace seqparity
