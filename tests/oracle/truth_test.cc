#include "oracle/truth.h"

#include <gtest/gtest.h>

#include "fuzz/classes.h"
#include "fuzz/values.h"
#include "layers/all.h"
#include "oracle/judge.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

TEST(Truth, BackwardIsTheDerivativeOfForward) {
  for (const Layer* layer : all_layers()) {
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
      fuzz::Random random(seed);
      const Case subject = fuzz::generate(
          *layer, DType::float64,
          {.classes = {{"width", "3"}, {"upstream", "all"}, {"wanted", "default"}}, .lengths = {2, 0, 3}},
          random);
      EXPECT_LT(truth_gradient_error(subject), 1e-25) << layer->name << ", " << fuzz::summary_of(subject);
    }
  }
}

// Shows that the check above can fail.
TEST(Truth, TheGradientCheckSeesAKink) {
  Case subject = drawn(seq_concat_layer(), DType::float64, {{"activation", "relu"}, {"bias", "absent"}});
  subject.tensors.at("left").set(0, 0);
  EXPECT_GT(truth_gradient_error(subject), 1e-6);
}

// The bound is written apart from the reference, so this holds each to the other.
TEST(Truth, RoundedItLiesInsideTheBound) {
  for (const Layer* layer : all_layers()) {
    std::uint64_t seed = 0;
    for (const Contract& contract : standard_contracts()) {
      for (const std::string& data : fuzz::data_kinds()) {
        fuzz::Random random(++seed);
        const Case subject =
            fuzz::generate(*layer, contract.storage,
                           {.classes = {{"width", "3"}, {"data", data}}, .lengths = {3, 1}}, random);
        const Result exact = truth(subject, subject.dtype);
        const std::string where =
            layer->name + ", " + contract.name + ", " + data + ", " + fuzz::summary_of(subject);
        EXPECT_NE(judge(subject, exact, contract).worst(), Verdict::fail) << where;
        const oracle::Bounds end_to_end = oracle::bounds_for(subject, subject.wanted_names(), {}, contract);
        EXPECT_NE(compare(subject, exact, end_to_end, contract).worst(), Verdict::fail) << where;
      }
    }
  }
}

TEST(Truth, IsRoundedOnlyOnce) {
  // 1 + 2^-24 + 2^-60 is a tie in float32 after a first rounding to double.
  Case subject(outer_product_layer(), DType::float64);
  subject.tensors["left"] = Tensor(DType::float64, {1, 1}, {1});
  subject.tensors["right"] = Tensor(DType::float64, {1, 3}, {1, 1, 1});
  subject.tensors["grad_output"] = Tensor(DType::float64, {1, 3}, {1, 0x1p-24, 0x1p-60});
  EXPECT_EQ(truth(subject, DType::float32).at("grad_left").get(0), 1 + 0x1p-23);
}

TEST(Truth, AChaoticRunThatEatsFiftyDigitsIsNotConfirmed) {
  // With u = 1, r = 1 - h and c = 4 r h, this is the logistic map: each step doubles any error on average.
  Case subject(gru_layer(), DType::float64);
  subject.attributes.gate_activation = subject.attributes.activation = Activation::identity;
  const auto run = [&](Index steps) {
    subject.tensors = {{"offsets", Tensor::of_indices({0, steps})},
                       {"input", Tensor(DType::float64, {steps, 3})},
                       {"bias", Tensor(DType::float64, {3}, {1, 1, 0})},
                       {"gate_weight", Tensor(DType::float64, {1, 2}, {0, -1})},
                       {"state_weight", Tensor(DType::float64, {1, 1}, {4})},
                       {"h0", Tensor(DType::float64, {1, 1}, {0.3})}};
    return confirmed_truth(subject).has_value();
  };
  EXPECT_TRUE(run(50));
  EXPECT_FALSE(run(250));
}

}  // namespace
}  // namespace seqparity
