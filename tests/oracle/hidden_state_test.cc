#include <gtest/gtest.h>

#include "core/error.h"
#include "core/text.h"
#include "fuzz/classes.h"
#include "layers/all.h"
#include "oracle/comparison.h"
#include "oracle/judge.h"
#include "oracle/sensitivity/sensitivity.h"
#include "oracle/truth.h"
#include "reference/backend.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

using Classes = std::map<std::string, std::string>;

Case attention(DType dtype, Classes classes = {}, fuzz::Lengths lengths = {3, 0, 7}, std::uint64_t seed = 1) {
  classes.insert({{"data", "ordinary"}, {"width", "4"}});
  return drawn(linear_attention_layer(), dtype, classes, std::move(lengths), seed);
}

/// With and without each part of the equations.
std::vector<Classes> attention_variants() {
  std::vector<Classes> all;
  for (const char* decay : {"absent", "false", "true"}) {
    for (const char* beta : {"absent", "random"}) {
      for (const char* group : {"values_per_key", "queries_per_key"}) {
        Classes classes = {{"beta", beta},
                           {group, "2"},
                           {"key_heads", "2"},
                           {"normalize", all.size() % 3 == 0 ? "true" : "false"}};
        classes[decay == std::string("absent") ? "decay" : "decay_per_key"] = decay;
        all.push_back(classes);
      }
    }
  }
  return all;
}

TEST(HiddenState, ChunksComputeWhatStepsDoForwardAndBackward) {
  for (const Classes& classes : attention_variants()) {
    const Case subject = attention(DType::float64, classes);
    const Result exact = run_directly(reference::backend(), subject);
    for (const char* contract : {"float64", "float64:chunk=1", "float64:chunk=3", "float64:chunk=64"}) {
      const Judgement judgement = judge(subject, exact, parse_contract(contract));
      EXPECT_EQ(judgement.worst(), Verdict::pass) << contract << ", " << fuzz::summary_of(subject);
      for (const TensorJudgement& tensor : judgement.tensors)
        EXPECT_LT(tensor.resolution, 1e-12) << tensor.name;
    }
  }
}

TEST(HiddenState, OneElementOfAnyTensorCanFail) {
  const Case subject = attention(DType::float32, {{"key_heads", "2"}, {"normalize", "true"}}, {5, 20});
  const Result right = run_directly(reference::backend(), subject);
  for (const char* contract : {"float32", "float32:chunk=8"}) {
    for (const auto& [name, tensor] : right) {
      Result wrong = right;
      const Index at = tensor.size() - 1;
      wrong.at(name).set(at, tensor.get(at) + 3e-3);
      const Judgement judgement = judge(subject, wrong, parse_contract(contract));
      ASSERT_NE(judgement.first_failure(), nullptr) << contract << ", " << name;
      EXPECT_EQ(judgement.first_failure()->name, name);
      EXPECT_EQ(judgement.first_failure()->first->position.sequence, 1);
    }
  }
}

// The draws run forward through each operation, and the probes backward, each by its own code.
TEST(HiddenState, ProbesFeelTheRoundingsThatTheDrawsMake) {
  for (const char* name : {"bfloat16", "bfloat16:chunk=8"}) {
    const Case subject = attention(DType::bfloat16, {{"data", "repeated_keys"}, {"normalize", "true"}}, {16});
    const Result result = truth(subject, subject.dtype);
    const Contract contract = parse_contract(name);
    oracle::Slices slices(subject, result, contract, nullptr, {});
    const oracle::Estimates estimates = slices.estimates();
    double ratios = 0, probed = 0;
    for (const auto& [tensor, cells] : estimates) {
      oracle::Probes probes = {{tensor, std::vector<oracle::Lanes>(cells.size())}};
      const auto place = [count = cells.size()](int lane) {
        return lane * (count - 1) / (oracle::kLanes - 1);
      };
      for (int lane = 0; lane < oracle::kLanes; ++lane) probes[tensor][place(lane)][lane] = 1;
      const oracle::Allowance allowance = slices.allowance(probes, estimates);
      for (int lane = 0; lane < oracle::kLanes; ++lane) {
        ratios += cells[place(lane)].variance / allowance.variance[lane];
        probed += 1;
      }
    }
    EXPECT_NEAR(ratios / probed, 1, 0.35) << name;
  }
}

TEST(HiddenState, ThreadsChangeNoBound) {
  const Case subject = attention(DType::float32, {{"key_heads", "3"}}, {9, 0, 4, 12});
  const Result result = run_directly(reference::backend(), subject);
  const Contract contract = parse_contract("float32:chunk=8");
  const auto numbers_on = [&](int threads) {
    oracle::Slices slices(subject, result, contract, nullptr, {}, threads);
    const oracle::Estimates estimates = slices.estimates();
    std::vector<double> numbers;
    oracle::Probes probes;
    for (const auto& [name, cells] : estimates) {
      for (const oracle::Estimate& cell : cells) numbers.insert(numbers.end(), {cell.value, cell.variance});
      probes[name].assign(cells.size(), oracle::Lanes{1});
    }
    numbers.push_back(slices.allowance(probes, estimates).variance[0]);
    return numbers;
  };
  EXPECT_EQ(numbers_on(3), numbers_on(1));
}

TEST(HiddenState, ExactCasesShowOneUnitInTheLastPlaceOfBfloat16) {
  for (const char* name : {"bfloat16", "bfloat16:chunk=16"}) {
    for (const char* normalize : {"false", "true"}) {
      const Case subject = attention(
          DType::bfloat16, {{"data", "exact"}, {"normalize", normalize}, {"scale", "0.25"}}, {40, 3});
      Result result = truth(subject, subject.dtype);
      const Judgement right = judge(subject, result, parse_contract(name));
      EXPECT_EQ(right.forward, Verdict::pass);
      EXPECT_EQ(right.tensors.front().resolution, 0x1p-8) << name;
      Tensor& output = result.at("output");
      for (Index at = 0; at < output.size(); ++at) output.set(at, output.get(at) * (1 + 0x1p-7));
      EXPECT_EQ(judge(subject, result, parse_contract(name)).forward, Verdict::fail) << name;
    }
  }
}

/// In the others, a sum grows too long, or a reset leaves a whole tensor zero.
TEST(HiddenState, MostExactCasesDecideTheGradientsOfAWholeChunk) {
  constexpr int kCases = 60;
  int decided = 0;
  for (int seed = 0; seed < kCases; ++seed) {
    const Case subject = attention(DType::bfloat16,
                                   {{"data", "exact"},
                                    {"scale", "0.25"},
                                    {"decay", "random"},
                                    {"beta", "random"},
                                    {"normalize", seed % 2 == 0 ? "true" : "false"},
                                    {"queries_per_key", text(1 + seed % 3)}},
                                   {63}, seed);
    const Result result = truth(subject, subject.dtype);
    decided += judge(subject, result, parse_contract("bfloat16:chunk=64")).backward == Verdict::pass ? 1 : 0;
  }
  EXPECT_GE(decided, kCases * 0.8);
}

TEST(HiddenState, AnInexactScaleLeavesNoGradientExact) {
  const auto resolution = [](const char* scale) {
    const Case subject =
        attention(DType::bfloat16, {{"data", "exact"}, {"scale", scale}, {"decay", "absent"}}, {3, 2});
    const Judgement judgement = judge(subject, truth(subject, subject.dtype), contract_for(subject));
    return std::find_if(judgement.tensors.begin(), judgement.tensors.end(),
                        [](const TensorJudgement& tensor) { return tensor.name == "grad_query"; })
        ->resolution;
  };
  EXPECT_EQ(resolution("0.25"), 0x1p-8);
  EXPECT_GT(resolution("0.3"), 0.02);
}

TEST(HiddenState, AStateMustKeepItsDigitsUnlessItComesIn16Bits) {
  const Case subject = attention(DType::bfloat16, {{"data", "faint_writes"}, {"wanted", "inference"}}, {6});
  Result result = truth(subject, subject.dtype);
  result["final_state"] =
      truth(converted(subject, DType::float32), DType::float32).at("final_state").converted(DType::bfloat16);
  EXPECT_EQ(judge(subject, result, contract_for(subject)).worst(), Verdict::pass);
  result["final_state"] = result["final_state"].converted(DType::float32);
  EXPECT_EQ(judge(subject, result, contract_for(subject)).worst(), Verdict::fail);
}

// As when PyTorch repeats a key for each value head, and sums their gradients in the key's type.
TEST(HiddenState, EachValueHeadsPartOfAGradientMayBeRounded) {
  constexpr Index kColumns = 256;
  Case subject(linear_attention_layer(), DType::bfloat16);
  subject.attributes.values_per_key = 2;
  std::vector<double> values(2 * kColumns, 1);
  std::fill(values.begin() + kColumns, values.end(), -1);
  values.front() = 1.9375;
  subject.tensors = {
      {"offsets", Tensor::of_indices({0, 1})},
      {"key", Tensor(subject.dtype, {1, 1}, {1})},
      {"query", Tensor(subject.dtype, {1, 1}, {1})},
      {"value", Tensor(subject.dtype, {1, 2 * kColumns}, values)},
      {"grad_final_state", Tensor(DType::float32, {1, 2 * kColumns}, std::vector<double>(2 * kColumns, 1))}};
  // The parts are 256.9375 and -256, and bfloat16 has no number between 256 and 258.
  const Result result = {{"grad_key", Tensor(subject.dtype, {1, 1}, {0})}};
  EXPECT_GT(oracle::Sensitivity(subject, result, contract_for(subject))
                .bounds()
                .tensors.at("grad_key")
                .balls(0, 0)
                .rad,
            2 * 0.9375);
}

/// One head of 1 by 1 in bfloat16, whose key, query and value are all `each`.
Case scalar_head(Index steps, double each, double scale = 1) {
  Case subject(linear_attention_layer(), DType::bfloat16);
  subject.attributes.scale = scale;
  subject.tensors["offsets"] = Tensor::of_indices({0, steps});
  for (const char* name : {"key", "query", "value"})
    subject.tensors[name] = Tensor(subject.dtype, {steps, 1}, std::vector<double>(steps, each));
  return subject;
}

/// What the roundings may do to the last element of a tensor, as a share of it, in unit roundoffs: all at
/// their worst, and their root sum of squares.
std::pair<double, double> roundoffs_in(const Case& subject, const std::string& name) {
  const Result result = {{name, truth(subject, subject.dtype).at(name)}};
  const Contract contract = contract_for(subject);
  oracle::Slices slices(subject, result, contract, nullptr, {});
  const oracle::Estimates estimates = slices.estimates();
  oracle::Probes probes = {{name, std::vector<oracle::Lanes>(result.at(name).size())}};
  probes[name].back()[0] = 1 / (contract.elem * estimates.at(name).back().value);
  const oracle::Allowance allowance = slices.allowance(probes, estimates);
  return {allowance.worst[0], std::sqrt(allowance.variance[0])};
}

// A kernel may round the key times one factor and the value times another, and both may be ties.
TEST(HiddenState, EachInputOfAProductMayBeRoundedWithAFactorFoldedIn) {
  const auto [worst, likely] = roundoffs_in(scalar_head(1, 1 + 0x1p-7), "final_state");
  EXPECT_NEAR(worst, 2, 0.1);
  EXPECT_NEAR(likely, std::sqrt(2), 0.1);
}

// A kernel may sum over the steps first, and so round the last one's gradient with the first one's.
TEST(HiddenState, OneLongValueLeavesNoGradientOfItsHeadExact) {
  Case subject = scalar_head(2, 1);
  subject.tensors["grad_output"] = Tensor(subject.dtype, {2, 1}, {1, 1});
  EXPECT_LT(roundoffs_in(subject, "grad_value").first, 0.1);
  subject.tensors["grad_output"].set(0, 1 + 0x1p-7);
  EXPECT_GT(roundoffs_in(subject, "grad_value").first, 1);
}

// The equations scale this gradient last, but a kernel may scale the upstream one and round that too.
TEST(HiddenState, AnInexactScaleMayComeFirstInBackward) {
  Case subject = scalar_head(1, 1, 0.3);
  subject.tensors["grad_output"] = Tensor(subject.dtype, {1, 1}, {1});
  EXPECT_GT(roundoffs_in(subject, "grad_query").first, 2);
}

TEST(HiddenState, AZeroThatIsOnlyCopiedMustStayZero) {
  const Case subject = attention(DType::bfloat16, {{"initial_state", "zero"}, {"wanted", "inference"}}, {0});
  Tensor state = *subject.find("initial_state");
  state.set(0, 0.75);
  EXPECT_EQ(judge(subject, {{"final_state", state}}, contract_for(subject)).worst(), Verdict::fail);
}

TEST(HiddenState, ANanSilencesOnlyItsOwnHeadOfItsOwnSequence) {
  Case subject = attention(DType::float32, {{"key_heads", "2"}});
  subject.tensors.at("value").set(0, std::numeric_limits<double>::quiet_NaN());
  Result result = run_directly(reference::backend(), subject);
  EXPECT_EQ(judge(subject, result, contract_for(subject)).worst(), Verdict::inconclusive);
  Tensor& output = result.at("output");
  output.set(output.columns() - 1, 9);
  EXPECT_EQ(judge(subject, result, contract_for(subject)).forward, Verdict::fail);
}

TEST(HiddenState, TheEstimateOfMemoryGrowsWithStepsOrChunks) {
  const Case subject = attention(DType::float32, {{"width", "64"}}, {256});
  EXPECT_GT(judging_memory(subject), sizeof(oracle::Lanes) * 256 * 2 * subject.find("initial_state")->size());
  EXPECT_NE(judging_memory(subject, "float32:chunk=16"), judging_memory(subject));
}

TEST(HiddenState, ContractsThatDoNotApplyAreRefused) {
  EXPECT_THROW(contract_for(drawn(gru_layer(), DType::float32), "float32:chunk=64"), Error);
  for (const char* name :
       {"int8-dynamic", "float32:grid=2^-16", "float32:chunk=0", "float32:chunk=x", "float32:chunk"})
    EXPECT_THROW(contract_for(attention(DType::float32), name), Error) << name;
}

}  // namespace
}  // namespace seqparity
