#include "oracle/activation.h"

namespace seqparity::oracle {
namespace {

constexpr double kFunctionRoundoffs = 16;
constexpr double kDivisionRoundoffs = 2;
constexpr double kStanhScale = 1.7159;
constexpr double kBreluTop = 24;

/// The relative error of a function that is good to `roundoffs` in the kernel's arithmetic and is then
/// stored.
double relative_error(const Rules& rules, double roundoffs) {
  const Contract& contract = rules.contract();
  return Rules::gamma(roundoffs, std::min(contract.acc, contract.elem)) +
         (contract.narrow() ? rules.one_store() : 0);
}

Ball with_error(const Rules& rules, const Ball& exact, double roundoffs, double absolute = 0) {
  const double rad = exact.rad + relative_error(rules, roundoffs) * exact.mag() + absolute + rules.tiny();
  return std::isnan(exact.mid) ? kUnknown : rules.capped(exact.mid, rad, std::abs(exact.mid));
}

// Radii come from a bound on the slope, not from the difference of two values, which would be all rounding
// noise in float64.

Ball exponential(const Rules& rules, const Ball& x) {
  const double y = std::exp(x.mid);
  const Ball exact = x.rad < 1 ? Ball{y, y * std::expm1(x.rad)} : Ball::between(0, std::exp(x.high()));
  return with_error(rules, exact, kFunctionRoundoffs);
}

Ball logarithm(const Rules& rules, const Ball& x) {
  if (x.high() < 0) return kMustBeNan;
  if (x.mag() == 0) return {-kInfinity, 0};
  if (x.low() <= 0) return kUnknown;
  return with_error(rules, {std::log(x.mid), x.rad / x.low()}, kFunctionRoundoffs,
                    relative_error(rules, kFunctionRoundoffs));
}

Ball square_root(const Rules& rules, const Ball& x) {
  if (x.high() < 0) return kMustBeNan;
  if (x.mag() == 0) return {};
  if (x.low() <= 0) return kUnknown;
  return with_error(rules, {std::sqrt(x.mid), x.rad / (2 * std::sqrt(x.low()))}, kDivisionRoundoffs);
}

Ball reciprocal(const Rules& rules, const Ball& x) {
  const double nearest = std::abs(x.mid) - x.rad;
  if (!(nearest > 0)) return kUnknown;
  return with_error(rules, {1 / x.mid, x.rad / nearest / std::abs(x.mid)}, kDivisionRoundoffs);
}

Ball softrelu(const Rules& rules, const Ball& x) {
  const double y = std::max(x.mid, 0.0) + std::log1p(std::exp(-std::abs(x.mid)));
  // log(1 + exp(x)), as written, loses absolutely what exp, the sum and log lose.
  const double steepest = 1 / (1 + std::exp(-x.high()));
  const double absolute =
      relative_error(rules, kFunctionRoundoffs + 1) + relative_error(rules, kFunctionRoundoffs) * steepest;
  return with_error(rules, {y, x.rad * steepest}, kFunctionRoundoffs + 1, absolute);
}

Ball softsign(const Rules& rules, const Ball& x) {
  const double least = 1 + std::max(std::abs(x.mid) - x.rad, 0.0);
  const Ball exact{x.mid / (1 + std::abs(x.mid)), x.rad / least / least};
  // The sum, and the division or a reciprocal and a product. A reciprocal may underflow.
  return rules.rounded(with_error(rules, exact, kDivisionRoundoffs, rules.tiny() * x.mag()), 2);
}

/// A comparison that reads a subnormal as zero leaves it its sign.
Ball magnitude(const Rules& rules, const Ball& x) {
  const double tiny = rules.contract().tiny;
  if (std::abs(x.mid) < tiny) return {0, x.mag()};
  if (x.mid < 0 && std::abs(x.high()) < tiny) return Ball::between(-tiny, x.mag());
  return {std::abs(x.mid), x.rad};
}

/// tanh(2x/3), with the constant rounded.
Ball scaled_tanh(const Rules& rules, const Ball& x) {
  return rules.activate(Activation::tanh, rules.rounded(x * Ball{2.0 / 3, 0}, 2));
}

Ball at_infinity(const Rules& rules, Activation activation, const Ball& x) {
  using enum Activation;
  const bool negative = x.mid < 0;
  if (activation == identity) return x;
  // No layer that is judged at infinity has one of ONNX's functions.
  if (activation == softsign || activation >= affine) return kUnknown;
  if (activation == reciprocal) return {0, rules.tiny()};
  if (negative && (activation == log || activation == sqrt)) return kMustBeNan;
  const bool levels_off = activation == sigmoid || activation == tanh || activation == stanh ||
                          activation == brelu || (negative && activation != abs && activation != square);
  return levels_off ? activated(rules, {activation}, {std::copysign(1e4, x.mid), 0}) : Ball{kInfinity, 0};
}

/// 1 where x is surely between `low` and `high`, 0 where it is surely not, and else either.
Ball indicator(const Rules& rules, const Ball& x, double low, double high) {
  if (x.high() <= low || x.low() >= high) return {};
  return x.low() > low + rules.tiny() && x.high() < high ? Ball{1, 0} : Ball{0.5, 0.5};
}

Ball either_slope(bool surely_one, bool surely_zero) {
  return surely_one ? Ball{1, 0} : surely_zero ? Ball{} : Ball{0.5, 0.5};
}

Ball hull(const Ball& a, const Ball& b) {
  return a.finite() && b.finite() ? Ball::between(std::min(a.low(), b.low()), std::max(a.high(), b.high()))
                                  : kUnknown;
}

/// x above a threshold, and `below()` under it. At the threshold both are right, and a comparison may read a
/// subnormal as zero.
template <class Below>
Ball either(const Rules& rules, const Ball& x, const Ball& threshold, const Below& below) {
  const double least = threshold.low() - rules.tiny();
  if (x.low() > threshold.high() + rules.tiny()) return x;
  if (x.high() < least) return below();
  return hull(below(), Ball::between(std::max(x.low(), least), x.high()));
}

Ball below_zero(const Ball& x) { return x.high() <= 0 ? x : Ball::between(std::min(x.low(), 0.0), 0); }

/// alpha * (exp(x) - 1) in any factoring, or alpha * expm1(x), which is as good relatively as exp is.
Ball elu_below_zero(const Rules& rules, double alpha, const Ball& x) {
  const Contract& contract = rules.contract();
  const Ball below = below_zero(x);
  Ball power = below.rad < 1e-6 ? Ball{std::exp(below.mid), std::exp(below.high()) * below.rad}
                                : Ball::between(std::exp(below.low()), std::exp(below.high()));
  // Only an eager kernel stores the power.
  const double error = contract.fused
                           ? Rules::gamma(kFunctionRoundoffs, std::min(contract.acc, contract.elem))
                           : relative_error(rules, kFunctionRoundoffs);
  power.rad += error * std::max(power.high(), 1 - power.low()) + rules.tiny();
  return rules.rounded(constant(rules, alpha) * (power - Ball{1, 0}), 2);
}

Ball tanh_of_multiple(const Rules& rules, double factor, const Ball& x) {
  return rules.activate(Activation::tanh, rules.rounded(constant(rules, factor) * x, 1));
}

/// alpha * x + beta, or as in (x + 3) / 6: a sum, a division, and a divisor that is 1 / alpha rounded.
Ball hard_sigmoid_line(const Rules& rules, const ActivationFunction& function, const Ball& x) {
  return rules.rounded(constant(rules, function.alpha) * x + constant(rules, function.beta), 4);
}

/// A kernel that clamps before it scales, as in relu6(x + 3) * (1 / 6), rounds the upper end too.
double hard_sigmoid_top_error(const Rules& rules) { return 2 * rules.one_store(); }

Ball hard_sigmoid(const Rules& rules, const ActivationFunction& function, const Ball& x) {
  const Ball line = hard_sigmoid_line(rules, function, x);
  if (!line.finite()) return kUnknown;
  if (line.high() < -rules.tiny()) return {};
  const double top = hard_sigmoid_top_error(rules);
  if (line.low() > 1 + top) return {1, top};
  if (line.low() >= 0 && line.high() <= 1 - top) return line;
  // A kernel that picks the piece by x does not clamp, so the line's rounding can take it past either end.
  const double past = line.rad - std::abs(function.alpha) * x.rad;
  return Ball::between(std::clamp(line.low(), -past, 1 - top),
                       std::clamp(line.high(), 0.0, 1 + std::max(past, top)));
}

}  // namespace

Ball constant(const Rules& rules, double number) {
  const Ball given = rules.given(number);
  return round_to(rules.contract().storage, number) == number ? given : rules.stored(given);
}

Ball clipped(const Rules& rules, double threshold, const Ball& x) {
  const Ball limit = constant(rules, threshold);
  // A threshold beyond the type's range clips nothing.
  if (!x.finite() || !limit.finite() || x.mag() <= limit.low()) return x;
  return Ball::between(std::clamp(x.low(), -limit.high(), limit.low()),
                       std::clamp(x.high(), -limit.low(), limit.high()));
}

Ball clip_slope(const Rules& rules, double threshold, const Ball& x) {
  const Ball limit = constant(rules, threshold);
  if (!x.finite()) return kUnknown;
  // The kernel may compare the value that it stored.
  return either_slope(!limit.finite() || rules.stored(x).mag() < limit.low(),
                      2 * std::abs(x.mid) - rules.stored(x).mag() > limit.high());
}

Ball activated(const Rules& rules, const ActivationFunction& function, const Ball& x) {
  const Activation activation = function.kind;
  if (std::isinf(x.mid)) return at_infinity(rules, activation, x);
  if (function.basic()) return rules.activate(activation, x);
  // "x if x >= alpha, else 0" drops a NaN, and "0 if x < alpha" keeps it.
  if (!x.finite()) return activation == Activation::thresholded_relu ? kUnknown : x;
  switch (activation) {
    case Activation::affine:
      return rules.rounded(constant(rules, function.alpha) * x + constant(rules, function.beta), 2);
    case Activation::leaky_relu:
      return either(rules, x, {},
                    [&] { return rules.rounded(constant(rules, function.alpha) * below_zero(x), 1); });
    case Activation::thresholded_relu:
      return either(rules, x, constant(rules, function.alpha), [] { return Ball{}; });
    case Activation::scaled_tanh:
      return rules.rounded(constant(rules, function.alpha) * tanh_of_multiple(rules, function.beta, x), 1);
    case Activation::hard_sigmoid:
      return hard_sigmoid(rules, function, x);
    case Activation::elu:
      return either(rules, x, {}, [&] { return elu_below_zero(rules, function.alpha, x); });
    case Activation::brelu:
      if (x.low() >= kBreluTop) return {kBreluTop, 0};
      return x.high() <= 0 ? Ball{} : Ball{std::clamp(x.mid, 0.0, kBreluTop), x.rad};
    case Activation::stanh:
      return rules.rounded(scaled_tanh(rules, x) * Ball{kStanhScale, 0}, 2);
    case Activation::softrelu:
    case Activation::softplus:
      return softrelu(rules, x);
    case Activation::softsign:
      return softsign(rules, x);
    case Activation::abs:
      return magnitude(rules, x);
    case Activation::square:
      return rules.rounded(x * x, 1);
    case Activation::exponential:
      return exponential(rules, x);
    case Activation::log:
      return logarithm(rules, x);
    case Activation::sqrt:
      return square_root(rules, x);
    case Activation::reciprocal:
      // Adding an absent bias would turn -0 into +0, so only the latter has a certain result.
      return x.mag() == 0 && !std::signbit(x.mid) ? Ball{kInfinity, 0} : reciprocal(rules, x);
    default:
      return rules.activate(activation, x);
  }
}

Ball activation_gradient(const Rules& rules, const ActivationFunction& function, const Ball& x, const Ball& y,
                         const Formula& upstream, int pending) {
  const Activation activation = function.kind;
  const auto rounded = [&](const Formula& formula, int k) {
    return rules.rounded(formula, std::min(k + pending, Rules::kMostRoundings));
  };
  if (activation == Activation::identity) return pending == 0 ? Ball(upstream) : rounded(upstream, 0);
  if (!x.finite() || !y.finite()) return kUnknown;
  const double function_error = relative_error(rules, kFunctionRoundoffs + kDivisionRoundoffs + 1);
  switch (activation) {
    case Activation::affine:
      return rounded(upstream * constant(rules, function.alpha), 1);
    case Activation::leaky_relu:
    case Activation::elu: {
      if (x.low() > rules.tiny()) return rounded(upstream, 0);
      // Below zero, elu's slope is alpha * exp(x) or y + alpha.
      const Ball alpha = constant(rules, function.alpha);
      const Ball below = activation == Activation::elu
                             ? rounded(upstream * (elu_below_zero(rules, function.alpha, x) + alpha), 2)
                             : rounded(upstream * alpha, 1);
      // With a positive alpha, the kernel may tell the pieces apart by y, which can round to zero before x
      // is.
      const bool surely_below = x.high() < -rules.tiny() && (function.alpha <= 0 || y.high() < -rules.tiny());
      return surely_below ? below : hull(below, rounded(upstream, 0));
    }
    case Activation::thresholded_relu: {
      const Ball alpha = constant(rules, function.alpha);
      const Ball live =
          either_slope(x.low() > alpha.high() + rules.tiny(), x.high() < alpha.low() - rules.tiny());
      return rounded(upstream * live, 0);
    }
    case Activation::scaled_tanh: {
      // The kernel may divide y by alpha again.
      const Ball inner = rules.rounded(tanh_of_multiple(rules, function.beta, x), 4);
      return rounded(upstream * rules.slope(Activation::tanh, inner) * constant(rules, function.alpha) *
                         constant(rules, function.beta),
                     8);
    }
    case Activation::hard_sigmoid: {
      // The kernel may tell the pieces apart by x or by y.
      const Ball line = hard_sigmoid_line(rules, function, x);
      const Ball live = either_slope(line.low() > rules.tiny() && line.high() < 1 && y.high() < 1,
                                     line.high() < 0 || line.low() > 1 + hard_sigmoid_top_error(rules));
      // As in upstream / 6.
      return rounded(upstream * constant(rules, function.alpha) * live, 3);
    }
    case Activation::relu:
      return rounded(upstream * indicator(rules, x, 0, kInfinity), 0);
    case Activation::brelu:
      return rounded(upstream * indicator(rules, x, 0, kBreluTop), 0);
    case Activation::abs:
      return rounded(
          upstream * (indicator(rules, x, 0, kInfinity) - indicator(rules, {-x.mid, x.rad}, 0, kInfinity)),
          0);
    case Activation::stanh: {
      // The kernel may divide y by the scale again.
      const Ball inner = rules.rounded(scaled_tanh(rules, x), 5);
      Formula constants = Ball{kStanhScale * 2 / 3, 0};
      constants.peak = kStanhScale;
      return rounded(upstream * rules.slope(Activation::tanh, inner) * constants, 8);
    }
    case Activation::softrelu:
    case Activation::softplus: {
      // sigmoid(x), or 1 - exp(-y).
      const double rest = std::exp(-y.mid);
      // upstream - upstream * exp(-y) rounds at the size of `rest`, which function_error only has room for in
      // float32 or float64 arithmetic.
      const double multiplied_out = rules.contract().fused ? 0 : rules.one_store() * (rest + function_error);
      const double from_y = rest * std::expm1(y.rad) + function_error + multiplied_out;
      return rounded(upstream * Ball{1 - rest, from_y + rules.contract().act}, 2);
    }
    case Activation::softsign: {
      // 1 / (1 + |x|)^2, or (1 - |y|)^2.
      const Ball rest = rules.rounded(one_minus({std::abs(y.mid), y.rad}), 1);
      return rounded(upstream * rest * rest, 6);
    }
    case Activation::square:
      return rounded(upstream * x * Ball{2, 0}, 1);
    case Activation::exponential:
      return rounded(upstream * y, 1);
    case Activation::log:
      return rounded(upstream * reciprocal(rules, x), 1);
    case Activation::sqrt:
      return rounded(upstream * reciprocal(rules, y) * Ball{0.5, 0}, 2);
    case Activation::reciprocal:
      return rounded(upstream * y * y * Ball{-1, 0}, 3);
    default:
      return rounded(upstream * rules.slope(activation, y), 4);
  }
}

void softmax(const Rules& rules, std::span<const Ball> x, Ball* y) {
  const Index size = std::ssize(x);
  double top = -kInfinity;
  double widest = 0;
  for (const Ball& value : x) {
    if (std::isnan(value.mid)) {
      std::fill_n(y, size, kMustBeNan);
      return;
    }
    top = std::max(top, value.mid);
    widest = std::max(widest, value.rad);
  }

  // The shift cancels, but for the rounding of each difference. A running maximum rounds it in two parts, and
  // exp(x - logsumexp(x)) rounds at the size of the shift itself.
  const double arithmetic = rules.contract().fused ? rules.contract().acc : rules.contract().elem;
  const double reach = std::abs(top) + std::log(static_cast<double>(size));
  Sum sum;
  for (Index j = 0; j < size; ++j) {
    const double shifted = x[j].mid - top;
    const double rounding =
        2 * rules.one_store() * (std::abs(shifted) + 2 * widest) + Rules::gamma(2, arithmetic) * reach;
    y[j] = x[j].finite() ? exponential(rules, {shifted, x[j].rad + rounding}) : kUnknown;
    // A masked value counts for nothing, unless all are.
    if (x[j].mid == -kInfinity && top > -kInfinity) y[j] = {0, rules.tiny()};
    rules.add(sum, y[j]);
  }
  store_only_the_total(sum);
  // A running maximum also rescales the sum, by a few more exponentials on all but adversarial rows.
  Ball total = rules.total(sum);
  const double rescalings = std::min(static_cast<double>(size - 1), 2 * std::log2(static_cast<double>(size)));
  total.rad += Rules::gamma(rescalings * (kFunctionRoundoffs + 1), rules.contract().acc) * total.mag();
  const Ball scale = reciprocal(rules, total);
  for (Index j = 0; j < size; ++j) y[j] = rules.rounded(y[j] * scale, 1);
}

void softmax_gradient(const Rules& rules, std::span<const Ball> y, const Ball* upstream, Ball* dx) {
  Sum sum;
  for (Index j = 0; j < std::ssize(y); ++j) rules.add(sum, rules.rounded(y[j] * upstream[j], 1));
  store_only_the_total(sum);
  const Ball mean = rules.total(sum);
  for (Index j = 0; j < std::ssize(y); ++j) dx[j] = rules.rounded(y[j] * (upstream[j] - mean), 2);
}

}  // namespace seqparity::oracle
