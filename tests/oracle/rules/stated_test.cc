// Allowances that are promised, or of which half would still cover every simulated kernel, because they or
// their neighbours have roundings to spare. No evaluation can hold these to their size, so their radii are
// compared with figures worked out from the rules.

#include "layers/all.h"
#include "oracle/activation.h"
#include "tests/oracle/rules/property.h"

namespace seqparity::simulated {
namespace {

/// To first order, in the contract's storage roundoffs.
void expect_radius(const Rules& rules, const Ball& ball, double roundoffs) {
  EXPECT_NEAR(ball.rad / rules.contract().elem, roundoffs, roundoffs / 200);
}

const Rules& in_float32() {
  static const Rules rules(parse_contract("float32"), false);
  return rules;
}

oracle::Sum sum_of(const Rules& rules, const std::vector<double>& terms) {
  oracle::Sum sum;
  for (const double term : terms) rules.add(sum, {term, 0});
  return sum;
}

TEST(Stated, TheContracts) {
  const auto expect = [](const char* name, int sums, int storage, double operand, int activation) {
    const Contract contract = parse_contract(name);
    EXPECT_EQ(contract.acc, std::exp2(sums)) << name;
    EXPECT_EQ(contract.elem, std::exp2(storage)) << name;
    EXPECT_EQ(contract.operand, operand) << name;
    EXPECT_EQ(contract.act, 16 * std::exp2(activation)) << name;
  };
  expect("float32", -24, -24, 0, -24);
  expect("float64", -53, -53, 0, -53);
  expect("tf32", -23, -24, 0x1p-10, -24);
  for (const char* name : {"float16", "float16-eager"}) expect(name, -23, -11, 0, -24);
  for (const char* name : {"bfloat16", "bfloat16-eager"}) expect(name, -23, -8, 0, -24);
}

TEST(Stated, ASumHasTwoRoundingsToSpare) {
  const Rules& rules = in_float32();
  expect_radius(rules, rules.total(sum_of(rules, {1, 0, -2, 4})), (3 + 2) * 7);
}

TEST(Stated, TheLikelyBoundIsFourRootSumSquares) {
  const Rules rules(parse_contract("float32"), true);
  expect_radius(rules, rules.total(sum_of(rules, std::vector(98, 1.0))),
                4 * std::sqrt((98 + 2) * (98 * 98 + 98)));
}

TEST(Stated, EachStoreOfABufferMayUnderflow) {
  const oracle::Derivation derivation = derivation_under(parse_contract("bfloat16"));
  const double tiny = derivation.rules.tiny();
  const oracle::Sum sum = sum_of(derivation.rules, std::vector(8, tiny / 1024));
  EXPECT_NEAR(derivation.summed(sum, {}, 4).rad / tiny, (8 + 2) + 4, 0.01);
}

TEST(Stated, TheJudgesOwnRoundings) {
  const Rules rules(parse_contract("float64"), false);
  expect_radius(rules, Ball::between(1, 1), 2);
  expect_radius(rules, rules.quotient({}, Ball{1, 0}, {1, 0}, 0), 2 + 4);
  expect_radius(rules, rules.activate(Activation::tanh, {}), 16 + 5);
  expect_radius(rules, rules.preimage(Activation::tanh, {}), 16 + 5 + 4);
}

TEST(Stated, GradientsOfActivations) {
  const Rules& rules = in_float32();
  const auto gradient = [&](Activation activation, double x) {
    const Ball y = oracle::activated(rules, {activation}, {x, 0});
    return oracle::activation_gradient(rules, {activation}, {x, 0}, y, Ball{1, 0});
  };
  // The root, its reciprocal and two products, of which that with 0.5 is exact.
  expect_radius(rules, gradient(Activation::sqrt, 1), 0.5 * (2 + 2 + 2));
  // exp, a division and a sum, and also a sigmoid, although a kernel uses only one of the two.
  expect_radius(rules, gradient(Activation::softrelu, 40), (16 + 2 + 1) + 16 + 2);
  const double t = std::tanh(1.0), error_of_t = 2 * (1 - t * t) + 16 + 5 * t;
  expect_radius(rules, gradient(Activation::stanh, 1.5),
                1.7159 * 2 / 3 * (2 * t * error_of_t + 8 * (1 + t * t)));
}

TEST(Stated, ActivationsOfCells) {
  const Rules& rules = in_float32();
  const auto expect = [&](const ActivationFunction& function, double x, double of_value, double of_gradient) {
    SCOPED_TRACE(name_of(function.kind));
    const Ball y = oracle::activated(rules, function, {x, 0});
    expect_radius(rules, y, of_value);
    expect_radius(rules, oracle::activation_gradient(rules, function, {x, 0}, y, Ball{1, 0}), of_gradient);
  };
  expect({Activation::affine, 2, 1}, -1, 2 * (2 + 1), 2);
  expect({Activation::leaky_relu, 0.25}, -2, 0.5, 0.25);
  expect({Activation::hard_sigmoid, 0.25, 0.5}, 1, 4 * 0.75, 3 * 0.25);
  expect({Activation::hard_sigmoid, 0.25, 0.5}, 4, 2, 0);
  // exp or expm1, whichever is larger, and two roundings of each monomial.
  const double power = std::exp(-2.0), error_of_elu = 16 * (1 - power) + 2 * (1 + power);
  expect({Activation::elu, 1}, -2, error_of_elu, error_of_elu + 2 * (2 - power));
  const double t = std::tanh(1.0), error_of_t = (1 - t * t) + 16;
  expect({Activation::scaled_tanh, 1, 1}, 1, error_of_t + t, 2 * t * (error_of_t + 4 * t) + 8 * (1 + t * t));
}

TEST(Stated, AFusedKernelStoresOnlyTheResultOfElu) {
  const Rules rules(parse_contract("bfloat16"), false);
  expect_radius(rules, oracle::activated(rules, {Activation::elu, 1}, {-1, 0}), 1 - std::exp(-1.0));
}

TEST(Stated, ASoftmaxAllowsForAllOfItsFormsAtOnce) {
  const Rules& rules = in_float32();
  const auto last_of = [&](const std::vector<Ball>& x) {
    std::vector<Ball> y(x.size());
    oracle::softmax(rules, x, y.data());
    return Ball{1, y.back().rad / y.back().mid};
  };
  // Above and below the line, an exponential whose argument is rounded twice at the size of the shift.
  const auto quotient = [](double shift) { return 2 * (16 + 2 * shift) + 2 + 1; };
  const auto total = [](double terms, double rescalings) { return (terms + 2) + rescalings * (16 + 1); };
  expect_radius(rules, last_of({{0, 0}}), quotient(0));
  expect_radius(rules, last_of({{8, 0}}), quotient(8));
  expect_radius(rules, last_of({{0, 0}, {-32, 0}}), quotient(std::log(2)) + total(2, 1) + 2 * 32);
  expect_radius(rules, last_of(std::vector<Ball>(16)), quotient(std::log(16)) + total(16, 2 * 4));
}

TEST(Stated, GradientsOfAGru) {
  // One step from h0 = 0, with r = 1 and no activations.
  const auto gradient = [](const std::string& name, bool origin_mode, double u, double state_weight) {
    Case subject(gru_layer(), DType::float32);
    subject.attributes.gate_activation = subject.attributes.activation = Activation::identity;
    subject.attributes.origin_mode = origin_mode;
    subject.tensors = {{"offsets", Tensor::of_indices({0, 1})},
                       {"input", Tensor(subject.dtype, {1, 3}, {u, 1, 0})},
                       {"h0", Tensor(subject.dtype, {1, 1})},
                       {"gate_weight", Tensor(subject.dtype, {1, 2})},
                       {"state_weight", Tensor(subject.dtype, {1, 1}, {state_weight})},
                       {"grad_hidden", Tensor(subject.dtype, {1, 1}, {1})}};
    const oracle::Bounds bounds = oracle::bounds_for(subject, {name}, {}, in_float32().contract());
    return bounds.tensors.at(name).balls.cells().back();
  };
  // Through the blend, dh * (1 - u) has the blend's own count.
  expect_radius(in_float32(), gradient("grad_h0", false, 0.5, 0), 4 * (1 + 0.5));
  // The candidate's, dh * u * slope, has the count of dh * (1 - u) * slope.
  expect_radius(in_float32(), gradient("grad_input", false, 0.5, 0), 6 * 0.5);
  // Through the candidate: its gradient, a sum of one product, and the product with r.
  expect_radius(in_float32(), gradient("grad_h0", true, 0, 1), 6 + (1 + 2) + 1);
}

}  // namespace
}  // namespace seqparity::simulated
