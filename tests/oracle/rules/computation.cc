// The only file of these tests that includes Boost.Multiprecision.

#include "tests/oracle/rules/computation.h"

#include "oracle/digits.h"

namespace seqparity::simulated {
namespace {

using Real = oracle::Digits<50>;

int exponent_of(const Real& value) {
  int exponent = 0;
  frexp(value, &exponent);
  return exponent - 1;
}

Real to_nearest(const Real& value, const Format& format) {
  if (format.bits == 0) return value;
  // Its last place is that of the format, so that the sum rounds there.
  const Real shifter = ldexp(Real(1.5), std::max(exponent_of(value), format.least_exponent) - format.bits +
                                            std::numeric_limits<Real>::digits);
  return (value + shifter) - shifter;
}

/// `share` is the signed part of the allowance that is used.
Real strayed(const Real& value, const Error& error, double share) {
  const Format& format = error.format;
  Real allowance = abs(value) * error.relative;
  if (format.bits != 0 && value != 0 && exponent_of(value) < format.least_exponent) {
    if (format.flushes && (share < 0) != (value < 0)) return 0;
    const Real half_a_place = ldexp(Real(1), format.least_exponent - format.bits);
    allowance = std::max(allowance, std::min(half_a_place, abs(value)));
  }
  if (error.absolute != 0) allowance += error.absolute;
  return value + allowance * share;
}

/// Beyond this, exp and tanh have levelled off or overflowed in every format.
Real clamped(const Real& x) { return std::clamp(x, Real(-1000), Real(1000)); }

Real apply(Computation::Op op, const Real& a, const Real& b) {
  using enum Computation::Op;
  switch (op) {
    case add:
      return a + b;
    case multiply:
      return a * b;
    case divide:
      return a / b;
    case exp:
      return boost::multiprecision::exp(clamped(a));
    case log:
      return boost::multiprecision::log(a);
    case sqrt:
      return boost::multiprecision::sqrt(a);
    case tanh:
      return boost::multiprecision::tanh(clamped(a));
    default:
      return a > 0 ? 1 : 0;
  }
}

}  // namespace

struct Computation::Values : std::vector<Real> {};

Computation::Computation() : values_(std::make_unique<Values>()) {}
Computation::~Computation() = default;

int Computation::append(const Step& step) {
  steps_.push_back(step);
  return static_cast<int>(steps_.size()) - 1;
}

int Computation::constant(double value) { return append({.op = Op::constant, .constant = value}); }
int Computation::exact(Op op, int a, int b) { return append({op, a, b}); }
int Computation::inexact(int a, const Error& error, int at_most, int and_at_most) {
  return append({Op::inexact, a, at_most, and_at_most, 0, error});
}

std::vector<double> Computation::derivatives_of(int result) const {
  std::vector<double> derivatives(steps_.size());
  derivatives.at(result) = 1;
  for (int i = result; i >= 0; --i) {
    const Step& step = steps_[i];
    const double derivative = derivatives[i];
    if (derivative == 0 || step.op == Op::constant || step.op == Op::is_positive) continue;
    const double a = nearest_.at(step.a), y = nearest_.at(i);
    double by_a = 1;
    if (step.op == Op::add) derivatives[step.b] += derivative;
    if (step.op == Op::multiply) {
      by_a = nearest_[step.b];
      derivatives[step.b] += derivative * a;
    }
    if (step.op == Op::divide) {
      by_a = 1 / nearest_[step.b];
      derivatives[step.b] -= derivative * y * by_a;
    }
    if (step.op == Op::exp) by_a = y;
    if (step.op == Op::log) by_a = 1 / a;
    if (step.op == Op::sqrt) by_a = 0.5 / y;
    if (step.op == Op::tanh) by_a = 1 - y * y;
    derivatives[step.a] += derivative * by_a;
  }
  return derivatives;
}

void Computation::run(Errors errors, std::mt19937_64& random, int result) {
  const bool pushed = errors == Errors::lowest || errors == Errors::highest;
  const std::vector<double> derivatives = pushed ? derivatives_of(result) : std::vector<double>();
  const auto share_of = [&](const Step& step, std::size_t i) {
    const double derivative = !pushed ? 0 : step.error.opposed ? -derivatives[step.a] : derivatives[i];
    if (std::abs(derivative) > 0) return (derivative > 0) == (errors == Errors::highest) ? 1.0 : -1.0;
    return std::clamp(uniform(random, -2, 2), -1.0, 1.0);
  };

  std::vector<Real>& values = *values_;
  values.resize(steps_.size());
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    if (step.op == Op::constant) {
      values[i] = step.constant;
      continue;
    }
    const Real& a = values[step.a];
    if (step.op != Op::inexact) {
      values[i] = isnan(a) ? a : apply(step.op, a, values[std::max(step.b, 0)]);
      continue;
    }
    Real& value = values[i] = a;
    if (!isfinite(a)) continue;
    const Format& format = step.error.format;
    value = errors == Errors::nearest ? to_nearest(a, format) : strayed(a, step.error, share_of(step, i));
    for (const int limit : {step.b, step.c}) {
      if (limit < 0) continue;
      const Real most = abs(values[limit]);
      if (abs(value - a) > most) value = value > a ? a + most : a - most;
    }
    if (format.bits != 0 && exponent_of(value) > format.most_exponent) value *= oracle::kInfinity;
  }
  if (errors != Errors::nearest) return;
  nearest_.resize(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) nearest_[i] = static_cast<double>(values[i]);
}

double Computation::value(int step) const { return static_cast<double>(values_->at(step)); }

double Computation::error_over_bound(int step, const oracle::Ball& ball) const {
  const Real& value = values_->at(step);
  if (std::isnan(ball.mid)) return isnan(value) ? 0 : oracle::kInfinity;
  if (ball.rad == oracle::kInfinity || value == ball.mid) return 0;
  const auto ratio = static_cast<double>(abs(value - ball.mid) / ball.rad);
  return std::isnan(ratio) ? oracle::kInfinity : ratio;
}

}  // namespace seqparity::simulated
