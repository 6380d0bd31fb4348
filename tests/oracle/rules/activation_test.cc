// The rules for activations and their gradients.

#include "oracle/activation.h"

#include "tests/oracle/rules/property.h"

namespace seqparity::simulated {
namespace {

Value absolute(Kernel& kernel, Value x) { return kernel.select(kernel.is_positive(-x), -x, x); }
Value stanh_scale(Kernel& kernel) { return kernel.literal(17159, 10000); }
Value divided(Kernel& kernel, Value a, Value b) { return kernel.coin() ? a / b : a * (kernel.exact(1) / b); }

/// `in_range` allows the forms with an intermediate that overflows before the result does.
Value forward(Kernel& kernel, Activation activation, Value x, bool in_range) {
  const Value one = kernel.exact(1), zero = kernel.exact(0);
  switch (activation) {
    case Activation::brelu:
      return kernel.select(kernel.is_positive(x - kernel.exact(24)), kernel.exact(24),
                           kernel.activate(Activation::relu, x));
    case Activation::stanh:
      return kernel.product(stanh_scale(kernel),
                            kernel.activate(Activation::tanh, kernel.product(x, kernel.literal(2, 3))));
    case Activation::softrelu:
      if (in_range && kernel.coin()) return kernel.finished(kernel.log(one + kernel.exp(x)));
      return kernel.finished(kernel.select(kernel.is_positive(x), x, zero) +
                             kernel.log1p(kernel.exp(-absolute(kernel, x))));
    case Activation::softsign:
      return kernel.finished(divided(kernel, x, one + absolute(kernel, x)));
    case Activation::abs:
      return absolute(kernel, x);
    case Activation::square:
      return kernel.product(x, x);
    case Activation::exponential:
      return kernel.finished(kernel.exp(x));
    case Activation::log:
      return kernel.finished(kernel.log(x));
    case Activation::sqrt:
      return kernel.finished(kernel.sqrt(x));
    case Activation::reciprocal:
      return kernel.finished(one / x);
    default:
      return kernel.activate(activation, x);
  }
}

/// From x or from y.
Value backward(Kernel& kernel, Activation activation, Value x, Value y, Value upstream, bool in_range) {
  const Value one = kernel.exact(1);
  const bool from_x = kernel.coin();
  const auto times = [&](Value slope) { return kernel.product(upstream, slope); };
  switch (activation) {
    case Activation::identity:
      return upstream;
    case Activation::relu:
      // The upstream gradient is an input, so storing it again changes nothing.
      return upstream * kernel.is_positive(from_x ? x : y);
    case Activation::brelu:
      return upstream * kernel.is_positive(from_x ? x : y) *
             kernel.is_positive(kernel.exact(24) - (from_x ? x : y));
    case Activation::abs:
      return upstream * kernel.select(kernel.is_positive(x), one, -kernel.is_positive(-x));
    case Activation::stanh: {
      const Value inner = from_x ? kernel.activate(Activation::tanh, x * kernel.literal(2, 3))
                                 : divided(kernel, y, stanh_scale(kernel));
      return kernel.formula(kernel.times_slope(
          {just(upstream), just(stanh_scale(kernel)), just(kernel.literal(2, 3))}, Activation::tanh, inner));
    }
    case Activation::softrelu:
      return from_x ? times(kernel.activate(Activation::sigmoid, x))
                    : kernel.formula({just(upstream), complement(kernel.exp(-y))});
    case Activation::softsign: {
      const Value rest = one - absolute(kernel, y), sum = one + absolute(kernel, x);
      if (!from_x) return kernel.formula({just(upstream), just(rest), just(rest)});
      return times(in_range && kernel.coin() ? one / (sum * sum) : one / sum / sum);
    }
    case Activation::square:
      return kernel.coin() ? times(kernel.scaled(x, 2)) : kernel.finished(kernel.scaled(upstream * x, 2));
    case Activation::exponential:
      return times(from_x ? kernel.exp(x) : y);
    case Activation::log:
      return kernel.finished(divided(kernel, upstream, x));
    case Activation::sqrt:
      return kernel.finished(kernel.scaled(divided(kernel, upstream, from_x ? kernel.sqrt(x) : y), 0.5));
    case Activation::reciprocal:
      if (from_x && in_range) return kernel.finished(divided(kernel, -upstream, x * x));
      return kernel.formula({just(-upstream), just(y), just(y)});
    default:
      return kernel.formula(kernel.times_slope({just(upstream)}, activation, y));
  }
}

void expect_activation_and_gradient_inside(Draw& draw, Activation activation, const Both& x) {
  const Both upstream = draw.around(draw.number());
  const Ball y = oracle::activated(draw.rules, {activation}, x.ball);
  const Value held = forward(draw, activation, x.value, !draw.extreme);
  draw.expect_stays_inside(held, y);
  // Backward is not judged where it meets a NaN.
  if (std::isnan(y.mid)) return;
  draw.expect_stays_inside(backward(draw, activation, x.value, held, upstream.value, !draw.extreme),
                           oracle::activation_gradient(draw.rules, {activation}, x.ball, y, upstream.ball));
}

class Elementwise : public testing::TestWithParam<Activation> {};

TEST_P(Elementwise, CoversEachFormOfItAndOfItsGradient) {
  for_every_contract(24, 16, [](Draw& draw) {
    const double x = draw.number();
    const bool mostly_positive = GetParam() == Activation::log || GetParam() == Activation::sqrt;
    expect_activation_and_gradient_inside(
        draw, GetParam(), draw.around(mostly_positive && draw.below(8) != 0 ? std::abs(x) : x));
  });
}

INSTANTIATE_TEST_SUITE_P(Activation, Elementwise,
                         testing::Values(Activation::identity, Activation::sigmoid, Activation::tanh,
                                         Activation::relu, Activation::brelu, Activation::stanh,
                                         Activation::softrelu, Activation::softsign, Activation::abs,
                                         Activation::square, Activation::exponential, Activation::log,
                                         Activation::sqrt, Activation::reciprocal),
                         [](const testing::TestParamInfo<Activation>& each) {
                           return AttributeSpec::paddle_activation("").choices.at(
                               static_cast<int>(each.param));
                         });

TEST(Softrelu, AnEagerKernelMayMultiplyItsGradientOut) {
  Draw draw(parse_contract("float16-eager"), 1, false);
  const Ball x{-3.6171875, 0}, upstream{1.037109375, 0};
  const Value y = draw.log(draw.exact(1) + draw.exp(draw.exact(x.mid))), dy = draw.exact(upstream.mid);
  const Value dx = dy - dy * draw.exp(-y);
  draw.computation.run(Errors::nearest, draw.random);
  const Ball bound = oracle::activated(draw.rules, {Activation::softrelu}, x);
  draw.expect_is_inside(dx,
                        oracle::activation_gradient(draw.rules, {Activation::softrelu}, x, bound, upstream));
}

TEST(Tanh, OnePlusYMayOverflowTheGradientBeforeOneMinusYComes) {
  Draw draw(parse_contract("float16-eager"), 1, false);
  const Ball upstream{48000, 0}, y{0.5, 0};
  const Value one = draw.exact(1), held = draw.exact(y.mid);
  const Value dx = draw.exact(upstream.mid) * (one + held) * (one - held);
  draw.computation.run(Errors::nearest, draw.random);
  ASSERT_FALSE(std::isfinite(draw.computation.value(dx.step)));
  EXPECT_FALSE(draw.rules.rounded(upstream * draw.rules.slope(Activation::tanh, y), 4).finite());
}

TEST(Stanh, ItsScaleMayOverflowTheGradientBeforeTheTwoThirdsCome) {
  Draw draw(parse_contract("float16-eager"), 1, false);
  const Ball upstream{40000, 0};
  const Value dx = draw.exact(upstream.mid) * stanh_scale(draw) * draw.literal(2, 3);
  draw.computation.run(Errors::nearest, draw.random);
  ASSERT_FALSE(std::isfinite(draw.computation.value(dx.step)));
  EXPECT_FALSE(oracle::activation_gradient(draw.rules, {Activation::stanh}, {}, {}, upstream).finite());
}

TEST(Kink, AbsMayLetThroughANegativeSubnormalAtTheEdgeOfTheBall) {
  const Rules rules(parse_contract("float32"), false);
  const double tiny = rules.tiny();
  EXPECT_LT(oracle::activated(rules, {Activation::abs}, rules.stored({-1.25 * tiny, 0})).low(), -0.9 * tiny);
  EXPECT_GT(oracle::activated(rules, {Activation::abs}, rules.stored({-2.25 * tiny, 0})).low(), tiny);
}

TEST(Kink, AllowsEitherSideWhereTheBallTouchesIt) {
  for_every_contract(80, 0, [](Draw& draw) {
    const Activation activation =
        std::array{Activation::relu, Activation::brelu, Activation::abs}.at(draw.below(3));
    const double kink = activation == Activation::brelu && draw.coin() ? 24 : 0;
    const double width = kink == 0 && draw.coin() ? draw.contract.tiny / 2 : 0.25;
    const Both x = draw.anywhere({kink + width * (draw.below(7) - 3) / 2, width * draw.below(2)});
    expect_activation_and_gradient_inside(draw, activation, x);
    const Ball y = draw.rules.activate(Activation::relu, x.ball);
    draw.expect_stays_inside(draw.is_positive(draw.activate(Activation::relu, x.value)),
                             draw.rules.slope(Activation::relu, y));
  });
}

TEST(Kink, AnExactZeroPinsTheSlope) {
  for (const Contract& contract : standard_contracts()) {
    const Rules rules(contract, false);
    EXPECT_EQ(rules.slope(Activation::relu, rules.activate(Activation::relu, {})).mag(), 0) << contract.name;
    for (const Activation activation : {Activation::relu, Activation::brelu, Activation::abs}) {
      EXPECT_LE(oracle::activation_gradient(rules, {activation}, {}, {}, Ball{1, 0}).mag(), rules.tiny())
          << contract.name;
    }
  }
}

enum class SoftmaxForm { shifted, log_sum_exp, running_maximum };

std::vector<Value> softmax_of(Kernel& kernel, const std::vector<Both>& x, SoftmaxForm form) {
  const auto above = [&](Value a, Value b) { return kernel.is_positive(a - b); };
  Value top = x[0].value;
  Value total = kernel.exact(1);
  for (std::size_t j = 1; j < x.size(); ++j) {
    const Value next = kernel.select(above(x[j].value, top), x[j].value, top);
    if (form == SoftmaxForm::running_maximum)
      total = total * kernel.exp(top - next) + kernel.exp(x[j].value - next);
    top = next;
  }
  Addends powers;
  for (const Both& each : x) powers.terms.push_back(kernel.exp(each.value - top));
  total = form == SoftmaxForm::running_maximum ? kernel.finished(total) : kernel.reduction(powers);

  std::vector<Value> y(x.size());
  const Value shift = form == SoftmaxForm::log_sum_exp ? top + kernel.log(total) : top;
  for (std::size_t j = 0; j < x.size(); ++j) {
    y[j] = kernel.finished(form == SoftmaxForm::log_sum_exp ? kernel.exp(x[j].value - shift)
                                                            : divided(kernel, powers.terms[j], total));
  }
  return y;
}

// Up to 6 values, where the rescalings of an ascending row are still covered.
TEST(Softmax, CoversAShiftARunningMaximumAndLogSumExp) {
  for_every_contract(24, 0, [](Draw& draw) {
    const double centre = draw.coin() ? 0 : 16 * draw.number();
    const double spread = std::array{0.01, 1.0, 30.0}.at(draw.below(3));
    const bool exact = draw.below(4) != 0;
    std::vector<double> mids(1 + draw.below(6));
    for (double& mid : mids) mid = draw.storable(centre + spread * draw.number());
    if (draw.coin()) std::ranges::sort(mids);
    std::vector<Both> x;
    std::vector<Ball> balls, y(mids.size());
    for (const double mid : mids) {
      x.push_back(draw.anywhere({mid, exact ? 0 : 0.01}));
      balls.push_back(x.back().ball);
    }
    oracle::softmax(draw.rules, balls, y.data());
    const int j = draw.below(x.size());
    // A running maximum is one pass of one kernel, which an eager contract does not describe.
    const auto form = static_cast<SoftmaxForm>(draw.below(draw.contract.fused ? 3 : 2));
    draw.expect_stays_inside(softmax_of(draw, x, form)[j], y[j]);
  });
}

TEST(Softmax, CoversEachFactoringOfItsGradient) {
  for_every_contract(60, 20, [](Draw& draw) {
    const int size = 1 + draw.below(4), j = draw.below(size);
    std::vector<Both> y, upstream;
    std::vector<Ball> y_balls, upstream_balls, dx(size);
    Addends products;
    for (int i = 0; i < size; ++i) {
      y.push_back(draw.around(draw.storable(uniform(draw.random, 0, 1))));
      upstream.push_back(draw.around(draw.number()));
      y_balls.push_back(y[i].ball);
      upstream_balls.push_back(upstream[i].ball);
      products.terms.push_back(draw.product(y[i].value, upstream[i].value));
    }
    oracle::softmax_gradient(draw.rules, y_balls, upstream_balls.data(), dx.data());
    draw.expect_stays_inside(
        draw.formula({just(y[j].value), difference(upstream[j].value, draw.reduction(products))}), dx[j]);
  });
}

}  // namespace
}  // namespace seqparity::simulated
