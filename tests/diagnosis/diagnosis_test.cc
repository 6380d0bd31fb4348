// Diagnosis from one case and its result, as `judge` has it. `seqparity selftest` covers it with a kernel at
// hand.

#include "diagnosis/diagnosis.h"

#include <gmock/gmock.h>

#include "layers/all.h"
#include "oracle/judge.h"
#include "reference/backend.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

/// What is said of the result of `solved` when it is given for `asked`.
std::string diagnosis_of(const Case& asked, const Case& solved,
                         const std::function<void(Tensor&)>& spoil = {}) {
  Result result = {{"hidden", run_directly(reference::backend(), solved).at("hidden")}};
  if (spoil) spoil(result.at("hidden"));
  const Contract contract = contract_for(asked);
  const std::optional<Explanation> explanation =
      explain_alone({asked, result, contract, judge(asked, result, contract), Vocabulary(*asked.layer)});
  return explanation && !explanation->id.empty() ? explanation->words : "none";
}

TEST(Diagnosis, NamesAnAttribute) {
  const Case asked = drawn(gru_layer(), DType::float32);
  Case solved = asked;
  solved.attributes.origin_mode = true;
  EXPECT_EQ(diagnosis_of(asked, solved), "matches with origin_mode=true");
}

std::string cause_in(const Case& asked, const Result& result, const char* contract_name) {
  const Contract contract = parse_contract(contract_name);
  return explain_alone({asked, result, contract, judge(asked, result, contract), Vocabulary(*asked.layer)})
      .value_or(Explanation())
      .id;
}

TEST(Diagnosis, NamesATransposedFinalStateInALargeCase) {
  const Case asked = drawn(linear_attention_layer(), DType::bfloat16,
                           {{"data", "ordinary"},
                            {"width", "16"},
                            {"key_heads", "3"},
                            {"upstream", "none"},
                            {"wanted", "default"}},
                           {100});
  Result result = run_directly(reference::backend(), converted(asked, DType::float32));
  const Tensor right = result.at("final_state");
  const Index keys = validate(asked)['K'], values = validate(asked)['V'];
  for (Index at = 0; at < right.size(); ++at) {
    const Index within = at % (keys * values);
    result.at("final_state").set(at - within + within % values * keys + within / values, right.get(at));
  }
  EXPECT_EQ(cause_in(asked, result, "bfloat16:chunk=64"), "state_transposed");
}

TEST(Diagnosis, DoesNotBlameSumsOfDecaysWhoseRoundingCouldHideAnything) {
  Case asked = drawn(linear_attention_layer(), DType::bfloat16,
                     {{"data", "ordinary"}, {"upstream", "none"}, {"wanted", "default"}}, {20});
  asked.data.clear();
  asked.tensors.at("decay").set(5, -1e4);
  Result result = run_directly(reference::backend(), converted(asked, DType::float32));
  Tensor& output = result.at("output");
  for (Index at = 6 * output.columns(); at < output.size(); ++at) output.set(at, 2 * output.get(at));
  ASSERT_EQ(judge(asked, result, parse_contract("bfloat16:chunk=64")).worst(), Verdict::fail);
  EXPECT_EQ(cause_in(asked, result, "bfloat16:chunk=64"), "");
}

TEST(Diagnosis, NamesTheOrderOfTheGates) {
  const Case asked = drawn(gru_layer(), DType::float32);
  Case solved = asked;
  for (const char* name : {"input", "bias", "gate_weight"}) {
    Tensor& tensor = solved.tensors.at(name);
    for (Index row = 0; row < tensor.rows(); ++row) {
      float* values = tensor.data<float>() + row * tensor.columns();
      std::swap_ranges(values, values + 5, values + 5);
    }
  }
  EXPECT_EQ(diagnosis_of(asked, solved), "gate blocks are r, u, c");
}

TEST(Diagnosis, NamesALooserContract) {
  const Case asked = drawn(gru_layer(), DType::float32, {{"width", "32"}});
  Case solved = asked;
  solved.tensors["state_weight"] =
      asked.find("state_weight")->converted(DType::float16).converted(DType::float32);
  EXPECT_THAT(diagnosis_of(asked, solved), testing::StartsWith("meets tf32 but not float32"));
}

TEST(Diagnosis, NamesTheWrongColumns) {
  const Case asked = drawn(gru_layer(), DType::float32, {{"width", "11"}}, {1, 1, 1, 1});
  const auto spoil = [](Tensor& hidden) {
    for (Index at = 0; at < hidden.size(); ++at) hidden.set(at, hidden.get(at) + (at % 11 >= 8 ? 1 : 0));
  };
  EXPECT_EQ(diagnosis_of(asked, asked, spoil), "wrong only in the last 3 columns of 11");
}

TEST(Diagnosis, SaysNothingOfAnUnrelatedResult) {
  EXPECT_EQ(diagnosis_of(drawn(lstm_layer(), DType::float32),
                         drawn(lstm_layer(), DType::float32, {}, {3, 5, 0, 4, 2}, 2)),
            "none");
}

}  // namespace
}  // namespace seqparity
