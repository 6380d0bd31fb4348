#include "oracle/truth.h"

#include <gtest/gtest.h>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/values.h"
#include "layers/all.h"
#include "oracle/judge.h"
#include "reference/backend.h"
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

void expect_truth_inside_bound(const Case& subject, const Contract& contract) {
  const Result exact = truth(subject, subject.dtype);
  const std::string where =
      subject.layer->name + ", " + contract.name + ", " + subject.data + ", " + fuzz::summary_of(subject);
  EXPECT_NE(judge(subject, exact, contract).worst(), Verdict::fail) << where;
  const oracle::Bounds end_to_end = oracle::bounds_for(subject, subject.wanted_names(), {}, contract);
  EXPECT_NE(compare(subject, exact, end_to_end, contract).worst(), Verdict::fail) << where;
}

// The truth and the bound interpret the same equations, each with its own code for every operation.
TEST(Truth, RoundedItLiesInsideTheBound) {
  for (const Layer* layer : all_layers()) {
    std::uint64_t seed = 0;
    for (const Contract& contract : standard_contracts()) {
      for (const std::string& data : fuzz::data_kinds()) {
        fuzz::Random random(++seed);
        const Case subject =
            fuzz::generate(*layer, contract.storage,
                           {.classes = {{"width", "3"}, {"data", data}}, .lengths = {3, 1}}, random);
        expect_truth_inside_bound(subject, contract);
      }
    }
  }
}

/// A case for each of ONNX's activations in each place that takes it, for clip, for input_forget and for a
/// projection. Each may have the other extras too.
std::vector<Case> cases_with_extras(const Layer& layer, DType dtype, const std::string& data,
                                    std::uint64_t seed) {
  std::vector<Case> cases;
  for (const auto& [family, members] : fuzz::extra_families(layer, Limits::everything(layer))) {
    for (const std::string& member : members) {
      fuzz::Random random(++seed);
      fuzz::CaseRequest request{.classes = {{family, member}}, .lengths = {1, 0, 2}, .extras = true};
      request.classes.insert({{"width", "2"}, {"data", data}, {"upstream", "all"}, {"wanted", "default"}});
      // A state of zeros could lie on a kink.
      for (const TensorSpec& spec : layer.tensors) {
        if (spec.role == Role::input && spec.content == Content::state) request.classes[spec.name] = "random";
      }
      const Case& subject = cases.emplace_back(fuzz::generate(layer, dtype, request, random));
      EXPECT_TRUE(contains(fuzz::classes_of(subject), text(family, ":", member))) << family << ":" << member;
    }
  }
  return cases;
}

TEST(Truth, WithExtrasBackwardIsTheDerivativeOfForward) {
  for (const Layer* layer : {&gru_layer(), &lstm_layer(), &rnn_layer()}) {
    const std::vector<Case> cases = cases_with_extras(*layer, DType::float64, "ordinary", 0);
    EXPECT_GT(cases.size(), 8) << layer->name;
    for (const Case& subject : cases)
      EXPECT_LT(truth_gradient_error(subject), 1e-25) << layer->name << ", " << fuzz::summary_of(subject);
  }
}

TEST(Truth, WithExtrasRoundedItLiesInsideTheBound) {
  const std::vector<std::string>& kinds = fuzz::data_kinds();
  std::uint64_t round = 0;
  for (const Layer* layer : {&gru_layer(), &lstm_layer(), &rnn_layer()}) {
    for (const Contract& contract : standard_contracts()) {
      for (const std::string& data : {kinds.front(), kinds[1 + ++round % (kinds.size() - 1)]}) {
        for (const Case& subject : cases_with_extras(*layer, contract.storage, data, 100 * round))
          expect_truth_inside_bound(subject, contract);
      }
    }
  }
}

/// Relative to the largest value of each tensor, or to 1. It does not use the bound, which reads the
/// equations.
void expect_close(const Result& found, const Result& exact, const std::string& where) {
  ASSERT_EQ(found.size(), exact.size()) << where;
  for (const auto& [name, tensor] : exact) {
    double scale = 1;
    for (const double value : tensor.values()) scale = std::max(scale, std::abs(value));
    for (Index i = 0; i < tensor.size(); ++i)
      ASSERT_NEAR(found.at(name).get(i), tensor.get(i), 1e-12 * scale)
          << name << "[" << i << "] of " << where;
  }
}

// A slip in a layer's equations would be in the truth and the bound alike. The reference backend runs these
// layers, if they have no extras, by loops that do not read the equations.
TEST(Truth, AgreesWithTheHandWrittenLoops) {
  const Backend loops = reference::backend();
  for (const Layer* layer : {&gru_layer(), &gated_recurrent_layer(), &lstm_layer(), &lstm_step_layer(),
                             &seq_concat_layer(), &outer_product_layer()}) {
    std::uint64_t seed = 0;
    for (const auto& [family, members] : fuzz::families_of(*layer)) {
      if (family == "width" || family == "layout" || family == "data" || family == "placement") continue;
      for (const std::string& member : members) {
        fuzz::CaseRequest request{.classes = {{family, member}}, .lengths = {2, 0, 3}};
        request.classes.insert(
            {{"width", "3"}, {"data", "ordinary"}, {"upstream", "all"}, {"wanted", "everything"}});
        fuzz::Random random(++seed);
        const Case subject = fuzz::generate(*layer, DType::float64, request, random);
        expect_close(run_directly(loops, subject), truth(subject, DType::float64),
                     layer->name + ", " + fuzz::summary_of(subject));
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
