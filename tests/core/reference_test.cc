// The equations, written out once more on numbers. The oracle shares its conventions with the reference, so
// only these pin the order of the blocks and the meaning of each attribute.

#include <gmock/gmock.h>

#include <cmath>

#include "layers/all.h"
#include "reference/backend.h"

namespace seqparity {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

Case case_of(const Layer& layer,
             const std::map<std::string, std::pair<Shape, std::vector<double>>>& tensors) {
  Case subject(layer, DType::float64);
  for (const auto& [name, values] : tensors) {
    subject.tensors[name] =
        Tensor(name.ends_with("offsets") ? DType::int64 : DType::float64, values.first, values.second);
  }
  return subject;
}

std::vector<double> computed(const Case& subject, const std::string& name) {
  return run_directly(reference::backend(), subject).at(name).values();
}

TEST(Equations, GruStep) {
  Case subject = case_of(gru_layer(), {{"offsets", {{2}, {0, 1}}},
                                       {"input", {{1, 3}, {0.1, 0.2, 0.3}}},
                                       {"gate_weight", {{1, 2}, {0.4, -0.6}}},
                                       {"state_weight", {{1, 1}, {0.7}}},
                                       {"bias", {{3}, {0.01, 0.02, 0.03}}},
                                       {"h0", {{1, 1}, {0.5}}}});
  const double u = logistic(0.11 + 0.5 * 0.4);
  const double r = logistic(0.22 - 0.5 * 0.6);
  EXPECT_NEAR(computed(subject, "hidden")[0], (1 - u) * 0.5 + u * std::tanh(0.33 + r * 0.5 * 0.7), 1e-15);

  subject.attributes.origin_mode = subject.attributes.linear_before_reset = true;
  subject.tensors["state_bias"] = Tensor(DType::float64, {1}, {0.9});
  EXPECT_NEAR(computed(subject, "hidden")[0], u * 0.5 + (1 - u) * std::tanh(0.33 + r * (0.5 * 0.7 + 0.9)),
              1e-15);
}

TEST(Equations, LstmStepWithPeepholes) {
  const Case subject = case_of(lstm_step_layer(), {{"input", {{1, 4}, {0.1, 0.2, 0.3, 0.4}}},
                                                   {"c0", {{1, 1}, {0.5}}},
                                                   {"peephole", {{3}, {0.6, 0.7, 0.8}}}});
  const double cell = std::tanh(0.1) * logistic(0.2 + 0.6 * 0.5) + logistic(0.3 + 0.7 * 0.5) * 0.5;
  EXPECT_NEAR(computed(subject, "cell")[0], cell, 1e-15);
  EXPECT_NEAR(computed(subject, "hidden")[0], logistic(0.4 + 0.8 * cell) * std::tanh(cell), 1e-15);
}

TEST(Equations, ReverseKeepsRowsInPlaceAndAnEmptySequenceKeepsItsState) {
  // With identity activations, u = 1 and r = 1, h is input_c + h'.
  Case subject = case_of(gru_layer(), {{"offsets", {{3}, {0, 0, 3}}},
                                       {"input", {{3, 3}, {1, 1, 1, 1, 1, 2, 1, 1, 4}}},
                                       {"gate_weight", {{1, 2}, {0, 0}}},
                                       {"state_weight", {{1, 1}, {1}}},
                                       {"h0", {{2, 1}, {9, 8}}},
                                       {"grad_final_hidden", {{2, 1}, {5, 0}}}});
  subject.attributes = {
      .reverse = true, .gate_activation = Activation::identity, .activation = Activation::identity};
  EXPECT_THAT(computed(subject, "hidden"), testing::ElementsAre(15, 14, 12));
  EXPECT_THAT(computed(subject, "final_hidden"), testing::ElementsAre(9, 15));
  EXPECT_THAT(computed(subject, "grad_h0"), testing::ElementsAre(5, 0));
}

TEST(Equations, ConcatAndOuterProduct) {
  const Case concat = case_of(seq_concat_layer(), {{"left", {{3, 1}, {1, 2, 3}}},
                                                   {"left_offsets", {{3}, {0, 1, 3}}},
                                                   {"right", {{2, 1}, {4, 5}}},
                                                   {"right_offsets", {{3}, {0, 2, 2}}}});
  EXPECT_THAT(computed(concat, "output"), testing::ElementsAre(1, 4, 5, 2, 3));
  EXPECT_THAT(computed(concat, "output_offsets"), testing::ElementsAre(0, 3, 5));
  const Case outer =
      case_of(outer_product_layer(), {{"left", {{1, 2}, {1, 2}}}, {"right", {{1, 3}, {3, 4, 5}}}});
  EXPECT_THAT(computed(outer, "output"), testing::ElementsAre(3, 4, 5, 6, 8, 10));
}

}  // namespace
}  // namespace seqparity
