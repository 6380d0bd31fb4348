// The rules for clip and for ONNX's activations, which only recurrent cells have.

#include "tests/oracle/rules/cell_activation.h"

#include "oracle/activation.h"
#include "tests/oracle/rules/property.h"

namespace seqparity::simulated {
namespace {

ActivationFunction any_parameters(Draw& draw, Activation kind) {
  if (draw.below(4) == 0) return ActivationFunction::of(kind);
  // relu6(x + 3) / 6, also with its alpha as an ONNX file holds it.
  if (kind == Activation::hard_sigmoid && draw.coin())
    return {kind, draw.coin() ? 1.0 / 6 : round_to(DType::float32, 1.0 / 6), 0.5};
  return {kind, draw.parameter(), draw.parameter()};
}

/// At a kink, a few roundoffs or subnormals from it, or in a wide ball around it.
Both near_kink(Draw& draw, double kink) {
  const double unit = kink == 0 && draw.coin() ? draw.contract.tiny / 2
                                               : draw.contract.elem * (kink == 0 ? 1 : std::abs(kink));
  const double step = draw.below(4) == 0 ? 0.125 : unit;
  const double mid = kink + step * (draw.below(13) - 6);
  return draw.anywhere({mid, step * draw.below(3)});
}

void expect_cell_activation_inside(Draw& draw, const ActivationFunction& function, const Both& x) {
  const bool overflows =
      function.kind == Activation::softplus && x.ball.high() > std::log(draw.contract.huge / 2);
  const CellActivation held(draw, function, std::nullopt, x.value, !draw.extreme && !overflows);
  const Ball y = oracle::activated(draw.rules, function, x.ball);
  draw.expect_stays_inside(held.value(), y);
  const Both a = draw.around(draw.number());
  draw.expect_stays_inside(held.gradient({just(a.value)}),
                           oracle::activation_gradient(draw.rules, function, x.ball, y, a.ball));
  // As in a cell, where the kernel may take the slope before another factor.
  const Both b = draw.around(draw.number());
  draw.expect_stays_inside(held.gradient({just(a.value), just(b.value)}),
                           oracle::activation_gradient(draw.rules, function, x.ball, y, a.ball * b.ball, 1));
}

class InCells : public testing::TestWithParam<Activation> {};

TEST_P(InCells, CoversEachFormOfItAndOfItsGradient) {
  for_every_contract(24, 16, [](Draw& draw) {
    const ActivationFunction function = any_parameters(draw, GetParam());
    const double scale = !draw.extreme && draw.below(4) == 0 ? 4 : 1;
    expect_cell_activation_inside(draw, function, draw.around(scale * draw.number()));
  });
}

std::string name_of_parameter(const testing::TestParamInfo<Activation>& each) {
  return std::string(name_of(each.param));
}

INSTANTIATE_TEST_SUITE_P(Activation, InCells,
                         testing::Values(Activation::affine, Activation::leaky_relu,
                                         Activation::thresholded_relu, Activation::scaled_tanh,
                                         Activation::hard_sigmoid, Activation::elu, Activation::softplus,
                                         Activation::softsign),
                         name_of_parameter);

class Piecewise : public testing::TestWithParam<Activation> {};

TEST_P(Piecewise, AllowsEitherPieceAtAKink) {
  for_every_contract(80, 0, [](Draw& draw) {
    const ActivationFunction function = any_parameters(draw, GetParam());
    double kink = function.kind == Activation::thresholded_relu ? function.alpha : 0;
    if (function.kind == Activation::hard_sigmoid && function.alpha != 0)
      kink = (draw.below(2) - function.beta) / function.alpha;
    expect_cell_activation_inside(draw, function, near_kink(draw, kink));
  });
}

INSTANTIATE_TEST_SUITE_P(Activation, Piecewise,
                         testing::Values(Activation::leaky_relu, Activation::thresholded_relu,
                                         Activation::hard_sigmoid, Activation::elu),
                         name_of_parameter);

TEST(Kink, AllowsOnlyOneSlopeAwayFromIt) {
  for (const Contract& contract : standard_contracts()) {
    const Rules rules(contract, false);
    const auto expect_slope = [&](const ActivationFunction& function, double x, double slope) {
      const Ball y = oracle::activated(rules, function, {x, 0});
      const Ball found = oracle::activation_gradient(rules, function, {x, 0}, y, Ball{1, 0});
      EXPECT_LT(std::abs(found.mid - slope) + found.rad, 32 * contract.elem)
          << name_of(function.kind) << " at " << x << ", " << contract.name;
    };
    for (const double side : {-1.0, 1.0}) {
      const double away = 128 * contract.elem * side;
      for (const double alpha : {0.0, 0.25})
        expect_slope({Activation::leaky_relu, alpha}, away, side > 0 ? 1 : alpha);
      expect_slope({Activation::elu, 0.25}, away, side > 0 ? 1 : 0.25 * std::exp(away));
      expect_slope({Activation::thresholded_relu, 1}, 1 + away, side > 0 ? 1 : 0);
      expect_slope({Activation::hard_sigmoid, 0.5, 0.5}, -1 + away, side > 0 ? 0.5 : 0);
      expect_slope({Activation::hard_sigmoid, 0.5, 0.5}, 1 + away, side > 0 ? 0 : 0.5);
      for (const double end : {-1.0, 1.0}) {
        const Ball slope = oracle::clip_slope(rules, 1, {end * (1 + away), 0});
        EXPECT_EQ(slope.mid, side > 0 ? 0 : 1) << contract.name;
        EXPECT_EQ(slope.rad, 0) << contract.name;
      }
    }
  }
}

TEST(HardSigmoid, MayFallBelowZeroIfThePieceIsChosenByX) {
  const Rules rules(parse_contract("float32"), false);
  // The lower end, -beta / alpha, is on the line, although alpha is a little over 0.2.
  const float alpha = 0.2F, beta = 0.5F, x = -beta / alpha;
  const float y = std::fma(alpha, x, beta);
  ASSERT_LT(y, 0);
  EXPECT_LE(oracle::activated(rules, {Activation::hard_sigmoid, alpha, beta}, {x, 0}).low(), y);
}

TEST(Elu, MayTakeTheUpperSlopeWhereItsValueRoundsToZero) {
  const Rules rules(parse_contract("float32"), false);
  const ActivationFunction elu{Activation::elu, 0.25};
  const float x = -1e-9F;
  ASSERT_EQ(std::exp(x) - 1, 0);
  const Ball y = oracle::activated(rules, elu, {x, 0});
  EXPECT_GE(oracle::activation_gradient(rules, elu, {x, 0}, y, Ball{1, 0}).high(), 1);
}

TEST(Constant, IsExactOnlyIfTheTypeHoldsIt) {
  for_every_contract(
      12, 12,
      [](Draw& draw) {
        const double number = draw.number() * (draw.coin() ? 1 : 1.1);
        const Ball ball = oracle::constant(draw.rules, number);
        // Straight to the type, or by way of float32 as from an ONNX file.
        draw.expect_stays_inside(draw.input(number), ball);
        if (draw.contract.narrow())
          draw.expect_stays_inside(draw.exact(draw.storable(round_to(DType::float32, number))), ball);
        EXPECT_EQ(oracle::constant(draw.rules, 0.75).rad, 0);
      },
      -1);
}

TEST(Clip, CoversARoundedThresholdAndEitherSlopeAtIt) {
  for_every_contract(60, 20, [](Draw& draw) {
    const double size = std::max(std::abs(draw.number()), std::sqrt(draw.contract.tiny));
    const double threshold = draw.below(8) == 0 ? 1e39 : size * (draw.coin() ? 1 : 1.1);
    const bool at_the_end = threshold < draw.contract.huge / 2 && draw.coin();
    const Both x = at_the_end ? near_kink(draw, draw.sign() * threshold) : draw.around(draw.number());
    // A threshold that the type cannot reach clips nothing.
    const Clipped held =
        threshold < draw.contract.huge ? clip(draw, threshold, x.value) : Clipped{x.value, draw.exact(1)};
    draw.expect_stays_inside(held.value, oracle::clipped(draw.rules, threshold, x.ball));
    draw.expect_stays_inside(held.slope, oracle::clip_slope(draw.rules, threshold, x.ball));
  });
}

}  // namespace
}  // namespace seqparity::simulated
