#include <gtest/gtest.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "formats/files.h"
#include "fuzz/classes.h"
#include "fuzz/cut.h"
#include "fuzz/restack.h"
#include "fuzz/values.h"
#include "layers/all.h"
#include "layers/network.h"
#include "optimized/cpu/backends.h"
#include "oracle/judge.h"
#include "oracle/sensitivity/linearisation.h"
#include "oracle/truth.h"
#include "reference/backend.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

std::vector<const Layer*> stackable() { return {&gru_layer(), &lstm_layer(), &rnn_layer()}; }

Case network(const Layer& layer, int depth, bool both, std::map<std::string, std::string> classes = {},
             fuzz::Lengths lengths = {3, 5, 0, 4}, DType dtype = DType::float32, std::uint64_t seed = 1) {
  classes.insert(
      {{"num_layers", text(depth)}, {"bidirectional", both ? "true" : "false"}, {"wanted", "default"}});
  return drawn(layer, dtype, classes, std::move(lengths), seed);
}

void scale(Tensor& tensor, double factor) {
  for (Index at = 0; at < tensor.size(); ++at) tensor.set(at, tensor.get(at) * factor);
}

TEST(Network, BackwardIsTheDerivativeOfForward) {
  for (const Layer* layer : stackable())
    EXPECT_LT(truth_gradient_error(network(*layer, 3, true, {{"width", "2"}}, {2, 0, 3}, DType::float64)),
              1e-25)
        << layer->name;
}

TEST(Network, TheRoundedTruthLiesInsideBothBounds) {
  std::uint64_t seed = 0;
  for (const Layer* layer : stackable()) {
    for (const Contract& contract : standard_contracts()) {
      for (const char* data : {"ordinary", "sweep", "kinks", "subnormal", "special"}) {
        ++seed;
        const Case subject = network(*layer, 2, seed % 2 == 0, {{"width", "2"}, {"data", data}}, {3, 1},
                                     contract.storage, seed);
        const Result exact = truth(subject, subject.dtype);
        const std::string where = text(contract.name, ", ", data, ", ", fuzz::summary_of(subject));
        EXPECT_LT(judge(subject, exact, contract).worst(), Verdict::suspect) << where;
        const oracle::Bounds balls = oracle::bounds_for(subject, subject.wanted_names(), {}, contract);
        EXPECT_NE(compare(subject, exact, balls, contract).worst(), Verdict::fail) << where;
      }
    }
  }
}

TEST(Network, EveryTensorOfALongStackCanFail) {
  const Case subject = network(lstm_layer(), 2, true, {{"width", "6"}}, {60, 35});
  const Contract contract = contract_for(subject);
  const Result right = run_directly(openblas::backend(), subject);
  const Judgement passed = judge(subject, right, contract);
  ASSERT_EQ(passed.worst(), Verdict::pass);
  for (const TensorJudgement& tensor : passed.tensors) {
    EXPECT_TRUE(tensor.by_sensitivity);
    EXPECT_LT(tensor.resolution, 1e-3) << tensor.name;
    if (subject.layer->tensor(tensor.name).part == 1) continue;
    Result wrong = right;
    scale(wrong.at(tensor.name), 1.02);
    const Judgement failed = judge(subject, wrong, contract);
    ASSERT_EQ(failed.worst(), Verdict::fail) << tensor.name;
    EXPECT_EQ(failed.first_failure()->name, tensor.name);
  }
}

TEST(Network, OneNanFailsAndASmallErrorIsNoPass) {
  const Case subject = network(gru_layer(), 2, false, {{"width", "16"}}, {80});
  const Result right = run_directly(reference::backend(), subject);
  Result wrong = right;
  wrong.at("grad_gate_weight").set(7, std::nan(""));
  EXPECT_EQ(judge(subject, wrong, contract_for(subject)).backward, Verdict::fail);
  wrong = right;
  scale(wrong.at("grad_gate_weight"), 1.0002);
  EXPECT_EQ(judge(subject, wrong, contract_for(subject)).backward, Verdict::suspect);
}

TEST(Network, AConstantInputRepeatsItsRoundingsAndStillPasses) {
  Case subject = network(gru_layer(), 2, false, {{"width", "8"}}, {2000, 1500});
  for (const char* name : {"input", "grad_hidden"}) {
    Tensor& rows = subject.tensors.at(name);
    for (Index at = 0; at < rows.size(); ++at) rows.set(at, rows.get(at % rows.columns()));
  }
  EXPECT_EQ(judge(subject, run_directly(reference::backend(), subject), contract_for(subject)).worst(),
            Verdict::pass);
}

// The tangents and the adjoints are two implementations of one linear map.
void expect_equal_spreads(const char* contract_name) {
  for (const Layer* layer : stackable()) {
    const Case subject = network(*layer, 2, true, {{"width", "4"}}, {6, 3}, DType::bfloat16);
    const Result result = truth(subject, subject.dtype);
    Contract contract = parse_contract(contract_name);
    contract.storage = subject.dtype;
    oracle::Linearisation linear(subject, result, contract, nullptr, {});
    const oracle::Estimates estimates = linear.estimates();
    for (const auto& [name, tensor] : result) {
      oracle::Probes probes = {{name, std::vector<oracle::Lanes>(tensor.size())}};
      double drawn_variance = 0, exact_variance = 0;
      for (int lane = 0; lane < oracle::kLanes; ++lane)
        probes[name][lane * tensor.size() / oracle::kLanes][lane] = 1;
      const oracle::Allowance allowance = linear.allowance(probes, estimates);
      for (int lane = 0; lane < oracle::kLanes; ++lane) {
        const oracle::Estimate& estimate = estimates.at(name)[lane * tensor.size() / oracle::kLanes];
        drawn_variance += estimate.variance + estimate.own.likely * estimate.own.likely;
        exact_variance += allowance.spread(lane) * allowance.spread(lane);
        EXPECT_GE(allowance.worst[lane], allowance.spread(lane)) << name;
      }
      EXPECT_NEAR(std::log2(drawn_variance / exact_variance), 0, 2)
          << contract_name << " " << layer->name << " " << name;
    }
  }
}

TEST(Network, TheAdjointsGiveTheSpreadsThatTheDrawsDo) {
  expect_equal_spreads("float16-eager");
  expect_equal_spreads("tf32");
}

TEST(Network, AChaoticOneIsToldHowManyStepsCanBeJudged) {
  for (const Layer* layer : stackable()) {
    const Case subject =
        network(*layer, 2, false, {{"width", "24"}, {"data", "chaotic"}, {"peephole", "absent"}}, {600});
    const Judgement whole =
        judge(subject, run_directly(reference::backend(), subject), contract_for(subject));
    ASSERT_EQ(whole.worst(), Verdict::inconclusive) << layer->name;
    ASSERT_GT(whole.judgeable_steps, 2) << layer->name;
    const Case start = fuzz::cut(subject, {{0, {{0, *whole.judgeable_steps}}}});
    EXPECT_EQ(judge(start, run_directly(reference::backend(), start), contract_for(start)).worst(),
              Verdict::pass)
        << layer->name << ", " << *whole.judgeable_steps << " steps";
  }
}

TEST(Network, OneLayerInBothDirectionsKeepsItsAnchors) {
  Case subject = network(rnn_layer(), 1, true, {{"width", "24"}, {"data", "chaotic"}}, {600});
  subject.wanted = {"hidden"};
  const Judgement judgement =
      judge(subject, run_directly(reference::backend(), subject), contract_for(subject));
  EXPECT_EQ(judgement.forward, Verdict::pass);
  EXPECT_FALSE(judgement.tensors.front().by_sensitivity);
}

TEST(Network, ItsPartsComputeWhatTheyDoInTheWhole) {
  const Case subject = network(lstm_layer(), 2, true);
  const Result whole = run_directly(reference::backend(), subject);
  const Case reverse = fuzz::restacked(subject, {0, 1, 1});
  ASSERT_FALSE(reverse.layer->is_network());
  EXPECT_EQ(run_directly(reference::backend(), reverse).at("final_cell"), whole.at("final_cell_reverse"));
}

TEST(Network, EveryDataFormatKeepsItsCaseAndItsResult) {
  for (const Layer* layer : stackable()) {
    for (const Convention convention :
         {Convention::paddle, Convention::onnx, Convention::pytorch, Convention::keras}) {
      for (const Layout layout : {Layout::time_major, Layout::batch_major}) {
        Case subject = network(*layer, 3, true, {{"peephole", "absent"}, {"linear_before_reset", "true"}});
        subject.data_format = {convention, layout};
        Case back(*layer, subject.dtype);
        back.attributes.linear_before_reset = subject.attributes.linear_before_reset;
        back.data_format = subject.data_format;
        back.tensors = library_inputs(subject);
        import_stack(back, false, false);
        import_library_inputs(back, std::exchange(back.tensors, {}));
        ASSERT_EQ(back.layer, subject.layer);
        EXPECT_TRUE(back.tensors == subject.tensors) << layer->name << " " << name_of(convention);
        EXPECT_TRUE(decode_case(encode_case(back), "case").bias_parts == back.bias_parts);
        const Result result = run_directly(reference::backend(), subject);
        EXPECT_TRUE(native_results(back, library_result(subject, result)) == std::vector{result})
            << layer->name << " " << name_of(convention);
      }
    }
  }
}

TEST(Network, AResultOfTrainingWithDropoutIsRefused) {
  Case subject = network(gru_layer(), 2, false, {{"upstream", "none"}});
  const Result result = run_directly(reference::backend(), subject);
  subject.attributes.dropout = 0.5;
  EXPECT_THROW(judge(subject, result, contract_for(subject)), Error);
  subject.inference = true;
  EXPECT_EQ(judge(subject, result, contract_for(subject)).forward, Verdict::pass);
}

}  // namespace

}  // namespace seqparity
