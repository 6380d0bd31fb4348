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
