#include "tests/oracle/rules/cell_activation.h"

namespace seqparity::simulated {
namespace {

Value negated(Kernel& kernel, Value condition) {
  Value result = kernel.select(condition, kernel.exact(0), kernel.exact(1));
  result.selects = true;
  return result;
}

/// a > b, or a >= b.
Value above(Kernel& kernel, Value a, Value b) {
  return kernel.coin() ? kernel.is_greater(a, b) : negated(kernel, kernel.is_greater(b, a));
}

Value clamped(Kernel& kernel, Value x, Value low, Value high) {
  const Value raised = kernel.select(above(kernel, x, low), x, low);
  return kernel.select(above(kernel, raised, high), high, raised);
}

Value size_of(Kernel& kernel, Value x) { return kernel.select(kernel.is_positive(-x), -x, x); }
Value negative_part(Kernel& kernel, Value x) { return x * kernel.is_positive(-x); }

}  // namespace

Clipped clip(Kernel& kernel, double threshold, Value x) {
  const Value limit = kernel.input(threshold);
  const Value y = clamped(kernel, x, -limit, limit);
  if (kernel.coin()) return {y, kernel.is_greater(limit, size_of(kernel, y))};
  return {y, above(kernel, x, -limit) * above(kernel, limit, x)};
}

CellActivation::CellActivation(Kernel& kernel, const ActivationFunction& function,
                               std::optional<double> threshold, Value x, bool in_range)
    : kernel_(kernel),
      function_(function),
      in_range_(in_range),
      x_(x),
      alpha_(kernel.input(function.alpha)),
      beta_(kernel.input(function.beta)) {
  if (threshold) {
    const Clipped clipped = clip(kernel, *threshold, x);
    x_ = clipped.value;
    clip_slope_ = clipped.slope;
  }
  y_ = forward();
}

Value CellActivation::forward() {
  Kernel& kernel = kernel_;
  const Value zero = kernel.exact(0), one = kernel.exact(1);
  switch (function_.kind) {
    case Activation::affine:
      return kernel.formula({{{{alpha_, x_}}, {{beta_}}}});
    case Activation::leaky_relu: {
      const Value below = kernel.product(alpha_, negative_part(kernel, x_));
      if (kernel.coin()) return kernel.activate(Activation::relu, x_) + below;
      return kernel.select(above(kernel, x_, zero), x_, below);
    }
    case Activation::thresholded_relu:
      return x_ * above(kernel, x_, alpha_);
    case Activation::scaled_tanh:
      return kernel.product(alpha_, kernel.activate(Activation::tanh, kernel.product(beta_, x_)));
    case Activation::hard_sigmoid:
      return hard_sigmoid();
    case Activation::elu: {
      const Value negative = negative_part(kernel, x_);
      const Value below = kernel.coin() ? kernel.product(alpha_, kernel.expm1(negative))
                                        : kernel.formula({just(-alpha_), complement(kernel.exp(negative))});
      return kernel.select(above(kernel, x_, zero), x_, below);
    }
    case Activation::softplus: {
      if (in_range_ && kernel.coin()) return kernel.finished(kernel.log(one + kernel.exp(x_)));
      const Value rest = kernel.log1p(kernel.exp(-size_of(kernel, x_)));
      return kernel.finished(x_ * kernel.is_positive(x_) + rest);
    }
    case Activation::softsign:
      return kernel.finished(x_ / (one + size_of(kernel, x_)));
    default:
      return kernel.activate(function_.kind, x_);
  }
}

Value CellActivation::hard_sigmoid() {
  Kernel& kernel = kernel_;
  const auto [kind, alpha, beta] = function_;
  const Value zero = kernel.exact(0), one = kernel.exact(1);
  const double divisor = std::round(1 / alpha), shift = beta * divisor;
  const bool divides = alpha > 0 && std::abs(std::fma(divisor, alpha, -1)) < kernel.contract.elem &&
                       round_to(DType::bfloat16, shift) == shift;
  if (divides && kernel.coin()) {
    divisor_ = divisor;
    const Value top = kernel.exact(divisor);
    const Value scaled = clamped(kernel, x_ + kernel.exact(shift), zero, top);
    return kernel.finished(kernel.coin() ? scaled / top : scaled * kernel.literal(1, divisor));
  }
  const Value line = kernel.formula({{{{alpha_, x_}}, {{beta_}}}});
  if (alpha <= 0 || kernel.coin()) return clamped(kernel, line, zero, one);
  // By x, against ends that are rounded.
  const Value upper = kernel.select(above(kernel, x_, kernel.literal(1 - beta, alpha)), one, line);
  return upper * above(kernel, x_, kernel.literal(-beta, alpha));
}

Value CellActivation::hard_sigmoid_is_live(bool from_y) const {
  Kernel& kernel = kernel_;
  const auto [kind, alpha, beta] = function_;
  const auto between = [&](Value low, Value a, Value high) {
    const Value first = above(kernel, a, low);
    return first * above(kernel, high, a);
  };
  if (divisor_ != 0)
    return between(kernel.exact(0), x_ + kernel.exact(beta * divisor_), kernel.exact(divisor_));
  if (from_y || alpha <= 0) return kernel.is_positive(y_) * kernel.is_positive(kernel.exact(1) - y_);
  return between(kernel.literal(-beta, alpha), x_, kernel.literal(1 - beta, alpha));
}

Factors CellActivation::times_slope(Factors factors, bool from_y) const {
  Kernel& kernel = kernel_;
  const Value one = kernel.exact(1);
  const auto times = [&](const Factors& more) {
    factors.insert(factors.end(), more.begin(), more.end());
    return factors;
  };
  switch (function_.kind) {
    case Activation::affine:
      return times({just(alpha_)});
    case Activation::thresholded_relu:
      return times(
          {just(from_y && function_.alpha >= 0 ? kernel.is_positive(y_) : above(kernel, x_, alpha_))});
    case Activation::scaled_tanh: {
      const bool divides = from_y && function_.alpha != 0;
      if (divides && in_range_ && kernel.coin())
        return times({just(beta_ / alpha_), just(alpha_ - y_), just(alpha_ + y_)});
      const Value inner = divides ? y_ / alpha_ : kernel.activate(Activation::tanh, beta_ * x_);
      return kernel.times_slope(times({just(alpha_), just(beta_)}), Activation::tanh, inner);
    }
    case Activation::hard_sigmoid:
      return times(
          {just(hard_sigmoid_is_live(from_y)), just(divisor_ != 0 ? kernel.literal(1, divisor_) : alpha_)});
    case Activation::softplus:
      return times({just(from_y ? one - kernel.exp(-y_) : kernel.activate(Activation::sigmoid, x_))});
    case Activation::softsign: {
      const Value root = from_y ? one - size_of(kernel, y_) : one / (one + size_of(kernel, x_));
      return times({just(root), just(root)});
    }
    default:
      return kernel.times_slope(factors, function_.kind, y_);
  }
}

/// A gradient that is only selected was stored before, and storing it again changes nothing.
Value CellActivation::passed_on(const Factors& factors) const {
  const auto selects = [](const Polynomial& factor) {
    return factor.size() == 1 && factor[0].factors.at(0).selects;
  };
  const auto others = std::ssize(factors) - std::ranges::count_if(factors, selects);
  return others > 1 ? kernel_.formula(factors) : kernel_.unfinished(factors);
}

Value CellActivation::gradient_of_two_pieces(const Factors& factors, bool from_y) const {
  Kernel& kernel = kernel_;
  // y has the sign of x only if alpha is positive.
  const Value upper = above(kernel, from_y && function_.alpha > 0 ? y_ : x_, kernel.exact(0));
  const Value lower = negated(kernel, upper);
  Factors below = factors;
  below.push_back(just(alpha_ * lower));
  if (function_.kind == Activation::elu && from_y) below.back().push_back({{y_ * lower}});
  if (function_.kind == Activation::elu && !from_y)
    below.push_back(just(kernel.exp(negative_part(kernel, x_))));
  const Value above_zero = passed_on(factors);
  return kernel.select(upper, above_zero, kernel.formula(below));
}

Value CellActivation::gradient(Factors factors) const {
  if (clip_slope_) factors.push_back(just(*clip_slope_));
  const bool from_y = function_.basic() || kernel_.coin();
  if (function_.kind == Activation::leaky_relu || function_.kind == Activation::elu)
    return gradient_of_two_pieces(factors, from_y);
  if (function_.kind == Activation::relu || function_.kind == Activation::thresholded_relu)
    return passed_on(times_slope(std::move(factors), from_y));
  if (divisor_ == 0 || kernel_.coin()) return kernel_.formula(times_slope(std::move(factors), from_y));
  factors.push_back(just(hard_sigmoid_is_live(from_y)));
  return kernel_.finished(kernel_.unfinished(std::move(factors)) / kernel_.exact(divisor_));
}

}  // namespace seqparity::simulated
