#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <set>

#include "core/error.h"
#include "layers/all.h"
#include "optimized/cpu/backends.h"
#include "oracle/end_to_end.h"
#include "oracle/judge.h"
#include "oracle/resolution.h"
#include "reference/backend.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

Result plain_result(const Case& subject) { return run_directly(reference::backend(), subject); }

Judgement judged(const Case& subject, const Result& result) {
  return judge(subject, result, contract_for(subject));
}

Case chaotic(const Layer& layer, DType dtype) {
  return drawn(layer, dtype, {{"data", "chaotic"}, {"width", "64"}}, {1000, 7});
}

TEST(Bound, CorrectKernelsPassForwardWhereChaosHasEatenEveryDigit) {
  for (const Layer* layer : {&gru_layer(), &gated_recurrent_layer(), &lstm_layer()}) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Case subject = chaotic(*layer, dtype);
      const Tensor precise = run_more_precisely(subject).at("hidden");
      for (const Backend& backend : {reference::backend(), openblas::backend()}) {
        SCOPED_TRACE(backend.name + " " + layer->name + " " + std::string(name_of(dtype)));
        const Result result = run_directly(backend, subject);
        EXPECT_GT(rms_distance(result.at("hidden"), precise), 0.1);
        const Judgement judgement = judged(subject, result);
        EXPECT_EQ(judgement.forward, Verdict::pass);
        EXPECT_NE(judgement.backward, Verdict::fail);
      }
    }
  }
}

/// Tries each returned tensor as rubbish, with `subsets` choices of the others present; all of them if that
/// is 0.
void expect_rubbish_never_passes(const Case& subject, Index subsets) {
  const Result right = plain_result(subject);
  fuzz::Random random(7);
  const std::vector<std::function<double(double)>> kinds = {
      [&](double) { return random.uniform(-1, 1); }, [](double) { return 0.0; }, [](double) { return NAN; },
      [](double value) { return -value; }};
  const Index all = Index{1} << (right.size() - 1);
  for (const auto& [victim, tensor] : right) {
    for (Index checked = 0; checked < (subsets > 0 ? subsets : all); ++checked) {
      Index present = subsets == 0 ? checked : checked < 2 ? checked * (all - 1) : random.below(all);
      Result result;
      for (const auto& [name, other] : right) {
        if (name == victim) continue;
        if (present % 2 != 0) result[name] = other;
        present /= 2;
      }
      Tensor& rubbish = result[victim] = tensor;
      const auto& kind = kinds[tensor.dtype() == DType::int64 ? 1 : checked % kinds.size()];
      for (Index i = 0; i < rubbish.size(); ++i) rubbish.set(i, kind(tensor.get(i)));
      const Judgement judgement = judged(subject, result);
      const bool forward = subject.layer->tensor(victim).role == Role::output;
      ASSERT_NE(forward ? judgement.forward : judgement.backward, Verdict::pass)
          << subject.layer->name << " " << victim << " " << checked;
    }
  }
}

TEST(Bound, RubbishInOneTensorNeverPassesWhicheverOthersAreMissing) {
  for (const Layer* layer : all_layers()) {
    expect_rubbish_never_passes(drawn(*layer, DType::float32, {{"width", "2"}}, {2, 3}), 0);
    expect_rubbish_never_passes(
        drawn(*layer, DType::float64, {{"input_weight", "random"}, {"accumulate", "true"}}), 16);
  }
}

TEST(Bound, RubbishNeverPassesOnChaoticSequencesEither) {
  for (const Layer* layer : {&gru_layer(), &lstm_layer()}) {
    expect_rubbish_never_passes(drawn(*layer, DType::float32, {{"data", "chaotic"}, {"width", "16"}}, {1000}),
                                4);
  }
}

TEST(Bound, OneElementOffByAHundredThousandthIsFoundAndPlaced) {
  const Case subject = drawn(gru_layer(), DType::float32, {{"reverse", "true"}});
  Result result = plain_result(subject);
  ASSERT_EQ(judged(subject, result).worst(), Verdict::pass);
  // Sequence 1 has the rows 3 to 7, so in reverse row 6 is its step 1.
  result.at("hidden").set(6 * 5 + 2, result.at("hidden").get(6 * 5 + 2) + 1e-5);
  const Judgement judgement = judged(subject, result);
  ASSERT_NE(judgement.first_failure(), nullptr);
  EXPECT_EQ(judgement.first_failure()->name, "hidden");
  EXPECT_EQ(judgement.first_failure()->first->position.describe(), "sequence 1, step 1, column 2");
}

TEST(Bound, HiddenCellsStayTightOverAThousandSteps) {
  const Case subject = drawn(lstm_layer(), DType::float32, {{"width", "16"}, {"peephole", "absent"}}, {1000});
  Result result = plain_result(subject);
  result.erase("cell");
  EXPECT_EQ(judged(subject, result).worst(), Verdict::pass);
  const Index last = result.at("hidden").size() - 1;
  result.at("hidden").set(last, result.at("hidden").get(last) + 1e-4);
  EXPECT_EQ(judged(subject, result).forward, Verdict::fail);
}

TEST(Bound, ASignedPermutationKeepsTheGateGradientsVisible) {
  const auto backward_with = [](const char* projection) {
    Case subject =
        drawn(gru_layer(), DType::float32, {{"width", "16"}, {"input_weight", "permutation"}}, {200});
    if (projection == std::string("dense")) subject.tensors.at("input_weight").set(0, 0.5);
    return judge(subject, plain_result(subject), contract_for(subject), {.sensitivity = false}).backward;
  };
  EXPECT_EQ(backward_with("permutation"), Verdict::pass);
  EXPECT_EQ(backward_with("dense"), Verdict::inconclusive);
}

TEST(Bound, ANanOrInfinityInAnAnchorDoesNotExcuseItself) {
  for (const Layer* layer : {&gru_layer(), &lstm_layer()}) {
    const Case subject = drawn(*layer, DType::float32, {{"data", "sparse"}});
    for (const char* name : {"hidden", "grad_input"}) {
      for (const double value : {HUGE_VAL, std::nan("")}) {
        Result result = plain_result(subject);
        result.at(name).set(result.at(name).columns() + 1, value);
        EXPECT_EQ(judged(subject, result).worst(), Verdict::fail)
            << layer->name << " " << name << " " << value;
      }
    }
  }
}

TEST(Bound, OverflowInOneSequenceDoesNotExcuseAnother) {
  Case subject = drawn(gru_layer(), DType::float32);
  subject.tensors.at("input").set(0, HUGE_VAL);
  Result result = {{"hidden", plain_result(subject).at("hidden")}};
  ASSERT_EQ(judged(subject, result).forward, Verdict::inconclusive);
  result.at("hidden").set(result.at("hidden").size() - 1, NAN);
  EXPECT_EQ(judged(subject, result).forward, Verdict::fail);
}

TEST(Bound, ShortSequencesDoNotCarryAnUnjudgedLongOne) {
  fuzz::Lengths lengths(12, 1);
  lengths[0] = 60;
  const Case subject = drawn(gru_layer(), DType::float32, {{"width", "16"}}, lengths);
  Result result = {{"final_hidden", plain_result(subject).at("final_hidden")}};
  for (Index j = 0; j < 16; ++j) result.at("final_hidden").set(j, 0);
  EXPECT_NE(judged(subject, result).forward, Verdict::pass);
}

TEST(Resolution, AnErrorOfThatSizeShowsAndAFarSmallerOneDoesNot) {
  for (const Layer* layer : {&gru_layer(), &lstm_layer(), &outer_product_layer()}) {
    const Case subject = drawn(*layer, DType::float32, {{"width", "16"}}, {3, 5, 4, 2});
    const Result right = plain_result(subject);
    for (const TensorJudgement& tensor : judged(subject, right).tensors) {
      SCOPED_TRACE(layer->name + " " + tensor.name);
      const auto verdict_with = [&](double error) {
        Result result = right;
        Tensor& wrong = result.at(tensor.name);
        for (Index i = 0; i < wrong.size(); ++i) wrong.set(i, wrong.get(i) * (1 + error));
        return judged(subject, result).worst();
      };
      EXPECT_LT(tensor.resolution, 1e-3);
      EXPECT_EQ(verdict_with(1.5 * tensor.resolution), Verdict::fail);
      EXPECT_EQ(verdict_with(1e-3 * tensor.resolution), Verdict::pass);
    }
  }
}

/// Of one row of ones that are sharply judged, but for some elements of another size and radius.
double resolution_with(Index others, double size, double radius) {
  constexpr Index kColumns = 100;
  const auto share = static_cast<double>(others) / kColumns;
  const double rms = std::sqrt(1 - share + share * size * size);
  oracle::Resolution resolution(rms);
  resolution.start_row(rms, 0);
  for (Index j = 0; j < kColumns; ++j) resolution.add(j < others ? size : 1, j < others ? radius : 1e-6);
  return resolution.finish();
}

TEST(Resolution, ATenthMayGoUnjudgedByCountAndBySize) {
  EXPECT_LT(resolution_with(9, 0.1, 0.5), 2e-6);
  EXPECT_GT(resolution_with(11, 0.1, 0.5), 0.5);
  EXPECT_GE(resolution_with(1, 10, 9), 0.9);
  EXPECT_GT(resolution_with(1, 0.1, 9), 1);
}

TEST(Bound, NothingPassesCoarserThanItsContractAllows) {
  const double coarsest = parse_contract("float32").coarsest;
  std::set<Verdict> verdicts;
  for (Index steps = 1; steps < 40; ++steps) {
    const Case subject = drawn(gru_layer(), DType::float32, {{"width", "16"}}, {steps});
    const Result result = {{"final_hidden", plain_result(subject).at("final_hidden")}};
    const TensorJudgement tensor =
        judge(subject, result, contract_for(subject), {.sensitivity = false}).tensors.at(0);
    EXPECT_EQ(tensor.verdict == Verdict::pass, tensor.resolution <= coarsest) << steps;
    verdicts.insert(tensor.verdict);
  }
  EXPECT_LE(coarsest, 1e-2);
  EXPECT_EQ(verdicts, (std::set{Verdict::pass, Verdict::inconclusive}));
}

TEST(Bound, AMaskedNanMayReachItsOwnSequenceAndTheBatchSumsOnly) {
  // Sequence 2 is empty.
  Case subject = drawn(gru_layer(), DType::float32);
  subject.tensors.at("h0").set(Index{2} * 5, NAN);
  const auto verdict_with_nan = [&](const char* name, Index at) {
    Result result = plain_result(subject);
    result.at(name).set(at, NAN);
    return judged(subject, result).worst();
  };
  EXPECT_EQ(verdict_with_nan("grad_state_weight", 0), Verdict::inconclusive);
  EXPECT_EQ(verdict_with_nan("grad_h0", 11), Verdict::inconclusive);
  EXPECT_EQ(verdict_with_nan("grad_h0", 0), Verdict::fail);
  EXPECT_EQ(verdict_with_nan("final_hidden", 0), Verdict::fail);
}

TEST(Bound, ALargeBufferDoesNotHideThatNothingWasAdded) {
  Case subject = drawn(gru_layer(), DType::float32, {{"accumulate", "true"}});
  Tensor& before = subject.initial.at("grad_bias");
  for (Index j = 0; j < before.size(); ++j) before.set(j, 1e9);
  EXPECT_NE(judged(subject, {{"grad_bias", before}}).backward, Verdict::pass);
}

TEST(Bound, ABufferWithNothingToAddMustKeepItsValues) {
  const Case subject = drawn(gru_layer(), DType::float32, {{"accumulate", "true"}, {"upstream", "none"}});
  Tensor buffer = subject.initial.at("grad_bias");
  const Judgement judgement = judged(subject, {{"grad_bias", buffer}});
  EXPECT_EQ(judgement.backward, Verdict::pass);
  EXPECT_TRUE(judgement.tensors.at(0).all_zero);
  buffer.set(0, buffer.get(0) * 1.0001);
  EXPECT_EQ(judged(subject, {{"grad_bias", buffer}}).backward, Verdict::fail);
}

TEST(Bound, GradientsThatVanishStillPass) {
  const Case subject =
      drawn(gru_layer(), DType::float32, {{"upstream", "grad_final_hidden"}, {"data", "sparse"}}, {300});
  EXPECT_EQ(judged(subject, plain_result(subject)).backward, Verdict::pass);
}

TEST(Bound, AKernelMaySkipTheProductWithAnAbsentState) {
  Case subject = drawn(lstm_layer(), DType::float32, {{"c0", "absent"}, {"wanted", "inference"}});
  const Result skipping = plain_result(subject);
  // The first forget gate.
  subject.tensors.at("input").set(10, NAN);
  EXPECT_NE(judged(subject, skipping).forward, Verdict::fail);
}

TEST(Bound, AMaskedSoftmaxIsJudged) {
  Case subject = drawn(seq_concat_layer(), DType::float32, {{"activation", "softmax"}});
  subject.tensors.at("left").set(1, -HUGE_VAL);
  EXPECT_EQ(judged(subject, plain_result(subject)).worst(), Verdict::pass);
}

TEST(Bound, APossibleOverflowCannotPass) {
  Case subject = drawn(outer_product_layer(), DType::float32);
  subject.tensors.at("left").set(0, 1e30);
  subject.tensors.at("right").set(0, 1e30);
  EXPECT_EQ(judged(subject, plain_result(subject)).forward, Verdict::inconclusive);
}

TEST(Bound, ResultsOutsideTheDomainMustBeTheIeeeOnes) {
  Case subject = drawn(seq_concat_layer(), DType::float32,
                       {{"activation", "log"}, {"bias", "absent"}, {"wanted", "inference"}});
  subject.tensors.at("left").set(0, -1);
  subject.tensors.at("left").set(1, 0);
  Result result = plain_result(subject);
  EXPECT_EQ(judged(subject, result).forward, Verdict::pass);
  for (Index i = 0; i < result.at("output").size(); ++i) {
    if (std::isnan(result.at("output").get(i))) result.at("output").set(i, 0);
  }
  EXPECT_EQ(judged(subject, result).forward, Verdict::fail);
}

TEST(Bound, APlainConcatMustCopyExactly) {
  const Case subject = drawn(seq_concat_layer(), DType::float32, {{"bias", "absent"}});
  Result result = plain_result(subject);
  auto* first = result.at("output").data<float>();
  *first = std::nextafter(*first, 9.0F);
  EXPECT_EQ(judged(subject, result).forward, Verdict::fail);
}

// x < 0 ? ... : x, on a processor that compares subnormals as zeros.
TEST(Bound, AKinkMayLetANegativeSubnormalThroughButNothingLarger) {
  for (const char* function : {"relu", "brelu", "abs"}) {
    for (const auto& [dtype, least_normal] :
         {std::pair(DType::float32, 0x1p-126), {DType::float64, 0x1p-1022}}) {
      Case subject = drawn(seq_concat_layer(), dtype,
                           {{"bias", "absent"}, {"activation", function}, {"wanted", "inference"}}, {2});
      const auto verdict_on_passing = [&](double value) {
        for (const char* side : {"left", "right"}) {
          if (subject.find(side)->size() > 0) subject.tensors.at(side).set(0, value);
        }
        Result result = plain_result(subject);
        result.at("output").set(0, value);
        return judged(subject, result).forward;
      };
      EXPECT_NE(verdict_on_passing(-0.9 * least_normal), Verdict::fail) << function;
      EXPECT_NE(verdict_on_passing(-0.01 * least_normal), Verdict::fail) << function;
      EXPECT_EQ(verdict_on_passing(-8 * least_normal), Verdict::fail) << function;
    }
  }
}

TEST(Bound, AnErrorThatIsOnlyUnlikelyIsSuspect) {
  const Case subject = drawn(gru_layer(), DType::float32, {}, fuzz::Lengths(100, 20));
  Result result = plain_result(subject);
  const Contract contract = contract_for(subject);
  ASSERT_EQ(judge(subject, result, contract, {.random_data = true}).backward, Verdict::pass);
  const oracle::Ball ball =
      oracle::bounds_for(subject, {"grad_bias"}, result, contract).tensors.at("grad_bias").balls(0, 0);
  result.at("grad_bias").set(0, ball.mid + ball.rad / 2);
  EXPECT_EQ(judge(subject, result, contract).backward, Verdict::pass);
  EXPECT_EQ(judge(subject, result, contract, {.random_data = true}).backward, Verdict::suspect);
}

TEST(Contract, TakesAStatedActivationErrorAndNothingElse) {
  EXPECT_EQ(parse_contract("Float32:act=3e-6").act, 3e-6);
  EXPECT_EQ(parse_contract("float32:act=3e-6:grid=2^-16").grid, 0x1p-16);
  EXPECT_EQ(parse_contract("int8-dynamic:bits=8").levels, 255);
  for (const char* bad : {"float33", "float32:act=", "float32:act=2", "float32:act=1e-6x", "float32:acc=1e-6",
                          "float32:grid=2^16", "float32:bits=8", "float32:"}) {
    EXPECT_THROW(parse_contract(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace seqparity
