#include "oracle/rules.h"

namespace seqparity::oracle {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The exact image of a ball under sigmoid or tanh, but for the judge's error in the function itself.
Ball image(bool is_tanh, const Ball& x) {
  const auto f = [&](double value) { return is_tanh ? std::tanh(value) : logistic(value); };
  if (x.rad > 0x1p-7) return Ball::between(f(x.low()), f(x.high()));
  // |f''| <= 2 f' for both, so over the ball the slope grows by at most exp(2 rad) < 1 + 3 rad.
  const double y = f(x.mid);
  return {y, x.rad * (is_tanh ? 1 - y * y : y * (1 - y)) * (1 + 3 * x.rad)};
}

}  // namespace

Rules::Rules(Contract contract, bool likely)
    : contract_(std::move(contract)),
      likely_(likely),
      stores_formulas_(contract_.narrow() && contract_.fused),
      tiny_(contract_.tiny + std::numeric_limits<double>::min()),
      one_store_(gamma(1, contract_.elem)) {
  for (int k = 0; k <= kMostRoundings; ++k)
    elementwise_.at(k) = gamma(k, stores_formulas_ ? contract_.acc : contract_.elem);
}

double Rules::activation_error(double size) const {
  const double error = contract_.act + 5 * kOwn;
  return contract_.narrow() ? error + contract_.elem * (size + error) + tiny_ : error;
}

Ball Rules::activate(Activation activation, const Ball& x) const {
  if (activation == Activation::identity || !x.finite()) return x;
  if (activation == Activation::relu) {
    if (x.mag() == 0 || x.high() <= -tiny_) return {};
    // A comparison that reads a negative subnormal as zero lets it through.
    return x.low() >= 0 ? x : Ball::between(std::max(x.low(), -tiny_), std::max(x.high(), 0.0));
  }
  const Ball y = image(activation == Activation::tanh, x);
  return {y.mid, y.rad + activation_error(y.mag())};
}

Formula Rules::slope(Activation activation, const Ball& y) const {
  if (activation == Activation::identity) return Ball{1, 0};
  if (!y.finite()) return kUnknown;
  if (activation == Activation::relu) {
    if (y.high() <= 0) return Ball{};
    return y.low() > tiny_ ? Ball{1, 0} : Ball{0.5, 0.5};
  }
  const double m = y.mid;
  if (activation == Activation::sigmoid) {
    return {{m * (1 - m), y.rad * (std::abs(1 - 2 * m) + y.rad)}, y.mag() * (1 + y.mag())};
  }
  Formula slope{{1 - m * m, y.rad * (2 * std::abs(m) + y.rad)}, 1 + y.mag() * y.mag()};
  // As (1 - y) * (1 + y).
  slope.peak = std::max(slope.peak, 1 + y.mag());
  return slope;
}

Ball Rules::quotient(const Ball& z, const Formula& factor, const Ball& seen, int k) const {
  const Ball product{seen.mid, seen.rad + slack(z * factor, k)};
  if (!(std::abs(factor.mid) > 1.01 * factor.rad) || !product.finite()) return kUnknown;
  const auto [low, high] = std::minmax({product.low() / factor.low(), product.low() / factor.high(),
                                        product.high() / factor.low(), product.high() / factor.high()});
  // The subtraction in the factor's nearer end can magnify the judge's rounding a hundredfold.
  const double own = 4 * kOwn * factor.mag() / (std::abs(factor.mid) - factor.rad);
  const Ball result = Ball::between(low, high);
  return result.finite() ? Ball{result.mid, result.rad + own * result.mag()} : kUnknown;
}

Ball Rules::preimage(Activation activation, const Ball& y) const {
  if (activation == Activation::identity || !y.finite()) return y;
  if (activation == Activation::relu) return y.low() > 0 ? y : kUnknown;
  const double error = y.rad + activation_error(std::min(y.mag(), 1.0));
  const auto inverse = [&](double value) {
    return activation == Activation::tanh ? std::atanh(value) : std::log(value / (1 - value));
  };
  const Ball x = Ball::between(inverse(y.mid - error), inverse(y.mid + error));
  return x.finite() ? Ball{x.mid, x.rad + 4 * kOwn * (1 + x.mag())} : kUnknown;
}

Ball Rules::narrowed(const Ball& carried, const Ball& implied) const {
  if (!carried.finite() || !implied.finite()) return stored(carried);
  const double low = std::max(carried.low(), implied.low());
  const double high = std::min(carried.high(), implied.high());
  Ball both = Ball::between(low, high);
  both.rad += kOwn * both.mag();
  return stored(low <= high && both.rad < carried.rad ? both : carried);
}

}  // namespace seqparity::oracle
