#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/text.h"
#include "formats/files.h"
#include "fuzz/classes.h"
#include "fuzz/cut.h"
#include "fuzz/plan.h"
#include "fuzz/shrink.h"
#include "golden/manifest.h"
#include "layers/all.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

TEST(Plan, CoversEveryClassEvenWhenQuick) {
  for (const Layer* layer : all_layers()) {
    std::set<std::string> covered;
    int truth_cases = 0;
    for (const fuzz::Recipe& recipe : fuzz::gate_plan(*layer, DType::float32, 5, true)) {
      for (const std::string& name : fuzz::classes_of(recipe.draw())) covered.insert(name);
      truth_cases += recipe.request.property == "truth" ? 1 : 0;
    }
    EXPECT_GE(truth_cases, 20);
    for (const auto& [family, members] : fuzz::families_of(*layer)) {
      for (const std::string& member : members) {
        EXPECT_TRUE(covered.contains(text(family, ":", member)))
            << layer->name << " " << family << ":" << member;
      }
    }
  }
}

TEST(Plan, AsksForEveryCombinationOfHeadsAndFlags) {
  const Layer& layer = linear_attention_layer();
  std::set<std::vector<std::string>> combinations;
  for (const fuzz::Recipe& recipe : fuzz::gate_plan(layer, DType::float32, 5, false)) {
    std::vector<std::string> values;
    for (const AttributeSpec& spec : layer.attributes) {
      if (recipe.request.classes.contains(spec.name)) values.push_back(recipe.request.classes.at(spec.name));
    }
    if (values.size() == layer.attributes.size()) combinations.insert(values);
  }
  EXPECT_EQ(combinations.size(), 3 * 3 * 3 * 2 * 2);
}

TEST(Plan, CrossesChunksAndGroupsHeadsHoweverWideAKernelIs) {
  for (const char* contract : {"", "bfloat16:chunk=64"}) {
    Support support{.layer = &linear_attention_layer(), .dtype = DType::bfloat16, .contract = contract};
    support.limits.widths = {256};
    support.limits.attributes["decay_per_key"] = {"true"};
    std::set<Index> lengths;
    bool has_groups = false;
    for (fuzz::Recipe& recipe : fuzz::gate_plan(*support.layer, support.dtype, 5, true)) {
      const fuzz::Lengths& asked = recipe.request.lengths;
      if (asked.empty() || (has_groups && std::ranges::max(asked) < 63) ||
          (asked.size() > 2 && std::ranges::max(asked) > 16))
        continue;
      recipe.request.support = &support;
      const Case subject = recipe.draw();
      for (const Index length : fuzz::lengths_of(subject)) lengths.insert(length);
      has_groups = has_groups || (subject.attributes.key_heads > 1 && subject.attributes.values_per_key > 1);
    }
    for (const Index length : {63, 64, 65, 128, 129}) EXPECT_TRUE(lengths.contains(length)) << length;
    EXPECT_TRUE(has_groups);
  }
}

// Catches a plan in which only one size is ever large, or in which a large size always meets the same
// options.
TEST(Plan, ReachesTwoLargeSizesAtOnceWithEitherValueOfAnOption) {
  std::set<std::string> met;
  for (const fuzz::Recipe& recipe : fuzz::gate_plan(gru_layer(), DType::float32, 5, false)) {
    if (recipe.request.widths.empty()) continue;
    const Case subject = recipe.draw();
    const Sizes sizes = validate(subject);
    const Index longest = std::ranges::max(fuzz::lengths_of(subject, subject.layer->tensor("offsets")));
    const auto meet = [&](const char* region, bool inside) {
      if (inside)
        met.insert({text(region, " reverse ", subject.attributes.reverse ? 1 : 0),
                    text(region, " accumulate ", subject.accumulate ? 1 : 0)});
    };
    meet("many and wide", sizes['N'] >= 32 && sizes['D'] >= 128);
    meet("long and wide", longest >= 128 && sizes['D'] >= 64);
    meet("many inputs", subject.find("input_weight") != nullptr && sizes['I'] >= 32);
  }
  EXPECT_EQ(met.size(), 12U) << join({met.begin(), met.end()});
}

// The hash only changes with the generators, never with the compiler or the machine.
TEST(Plan, ASeedGivesTheSameCasesEverywhere) {
  std::string all;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    all += encode_case(fuzz::fuzz_recipe(*all_layers()[seed % 6], DType::float64, seed, "").draw());
  }
  EXPECT_EQ(golden::sha256(all).substr(0, 16), "1d65d2a79c741c53");
}

TEST(Shrink, FindsTheSmallestCaseThatStillFails) {
  for (const Layer* layer : {&gru_layer(), &gated_recurrent_layer(), &lstm_layer()}) {
    const Case large =
        drawn(*layer, DType::float32, {{"width", "37"}, {"reverse", "true"}, {"accumulate", "true"}},
              {4, 30, 0, 9, 12, 2});
    const auto fails = [](const Case& subject) {
      const fuzz::Lengths lengths = fuzz::lengths_of(subject, subject.layer->tensor("offsets"));
      const bool long_enough =
          std::any_of(lengths.begin(), lengths.end(), [](Index length) { return length >= 5; });
      return subject.attributes.reverse && long_enough && contains(lengths, 0) &&
             validate(subject)['D'] % 8 == 5;
    };
    EXPECT_EQ(fuzz::summary_of(fuzz::shrink(large, fails)), "D=5, lengths=[5 0], reverse=true")
        << layer->name;
  }
}

TEST(Narrowing, KeepsTheSameColumnsOfEveryBlock) {
  const Case wide = drawn(gated_recurrent_layer(), DType::float32, {{"width", "3"}});
  const Tensor& weight = *wide.find("weight");
  // Element (1, 1) of the blocks u and r of a 3 x 6 matrix, and of the 3 x 3 one after it.
  EXPECT_EQ(fuzz::narrowed(wide, 'D', 1, 1).find("weight")->values(),
            (std::vector{weight.get(7), weight.get(10), weight.get(22)}));
}

}  // namespace
}  // namespace seqparity
