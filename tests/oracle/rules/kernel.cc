#include "tests/oracle/rules/kernel.h"

namespace seqparity::simulated {
namespace {

// As docs/verdicts.md promises them.
constexpr double kFunctionAllowance = 16;
constexpr double kDivisionAllowance = 2;
/// For a step that is exact within its format's range.
constexpr int kAllBits = 160;

Format format_of(DType dtype) {
  if (dtype == DType::float64) return {53, -1022, 1023};
  // Its subnormals are normal numbers to the float32 arithmetic that reads them.
  if (dtype == DType::float16) return {11, -14, 15, false};
  return {dtype == DType::float32 ? 24 : 8, -126, 127};
}

}  // namespace

Kernel::Kernel(const Contract& promised, std::uint64_t seed)
    : contract(promised),
      random(seed),
      storage_{contract.elem, 0, format_of(contract.storage)},
      accumulator_{contract.acc, 0, format_of(contract.narrow() ? DType::float32 : contract.storage)},
      elementwise_(contract.narrow() && contract.fused ? accumulator_ : storage_),
      has_fma_(coin()) {}

template <class T>
T Kernel::take_any(std::vector<T>& from) {
  std::swap(from[below(from.size())], from.back());
  T taken = std::move(from.back());
  from.pop_back();
  return taken;
}

Value operator+(Value a, Value b) { return a.kernel->add({a}, {b}, a.kernel->elementwise_); }
Value operator-(Value a, Value b) { return a + -b; }
Value operator-(Value a) { return a * a.kernel->exact(-1); }

Value operator*(Value a, Value b) {
  Kernel& kernel = *a.kernel;
  Value product = kernel.exactly(Kernel::Op::multiply, a, b);
  product.selects = a.selects && b.selects;
  return a.selects || b.selects ? product : kernel.inexact(product, kernel.elementwise_);
}

Value operator/(Value a, Value b) {
  return a.kernel->function(a.kernel->exactly(Kernel::Op::divide, a, b), kDivisionAllowance);
}

Value Kernel::exact(double value) { return {this, computation.constant(value), std::abs(value) == 1}; }

Value Kernel::literal(double numerator, double denominator) {
  return inexact(exactly(Op::divide, exact(numerator), exact(denominator)), elementwise_);
}

Value Kernel::input(double value) {
  if (round_to(contract.storage, value) != value) return stored(exact(value));
  if (value == 0 || std::abs(value) >= contract.tiny) return exact(value);
  return exact(value) * is_positive(exact(std::abs(value)));
}

Value Kernel::anywhere_in(const oracle::Ball& ball) { return inexact(exact(ball.mid), {0, ball.rad}); }
Value Kernel::shown(Value a) { return inexact(a, {storage_.relative, 0, storage_.format, true}); }
Value Kernel::finished(Value a) { return contract.narrow() && contract.fused ? stored(a) : a; }
Value Kernel::stored(Value a) { return inexact(a, storage_); }

Value Kernel::scaled(Value a, double power) {
  Format format = elementwise_.format;
  if (power > 1) format.bits = kAllBits;
  return inexact(exactly(Op::multiply, a, exact(power)), {0, 0, format});
}

Value Kernel::function(Value exact_result, double roundoffs, double absolute_roundoffs) {
  const double unit = std::min(contract.acc, contract.elem);
  const Value result =
      inexact(exact_result, {roundoffs * unit, absolute_roundoffs * unit, accumulator_.format});
  return contract.fused ? result : stored(result);
}

Value Kernel::exp(Value x) {
  // C requires exp(0) to be 1.
  const Value away = exactly(Op::is_positive, exactly(Op::multiply, x, x));
  return select(away, function(exactly(Op::exp, x), kFunctionAllowance), exact(1));
}

Value Kernel::expm1(Value x) {
  return function(exactly(Op::add, exactly(Op::exp, x), exact(-1)), kFunctionAllowance);
}

Value Kernel::log(Value x) { return function(exactly(Op::log, x), kFunctionAllowance, kFunctionAllowance); }
Value Kernel::log1p(Value x) {
  return function(exactly(Op::log, exactly(Op::add, exact(1), x)), kFunctionAllowance);
}
Value Kernel::sqrt(Value x) { return function(exactly(Op::sqrt, x), kDivisionAllowance); }

Value Kernel::as_compared(Value x) {
  Format exact_unless_flushed = accumulator_.format;
  exact_unless_flushed.bits = kAllBits;
  return inexact(x, {0, 0, exact_unless_flushed});
}

Value Kernel::is_positive(Value x) { return {this, exactly(Op::is_positive, as_compared(x)).step, true}; }

Value Kernel::is_greater(Value a, Value b) {
  const Value left = as_compared(a), right = as_compared(b);
  return {this, exactly(Op::is_positive, exactly(Op::add, left, -right)).step, true};
}

Value Kernel::select(Value condition, Value a, Value b) {
  const Value otherwise = exactly(Op::add, exact(1), -condition);
  Value chosen = exactly(Op::add, exactly(Op::multiply, condition, a), exactly(Op::multiply, otherwise, b));
  chosen.selects = a.selects && b.selects;
  return chosen;
}

Value Kernel::activate(Activation activation, Value x) {
  if (activation == Activation::identity) return x;
  if (activation == Activation::relu)
    return coin() ? x * is_positive(x) : select(is_positive(-x), exact(0), x);
  const Value y = activation == Activation::tanh
                      ? exactly(Op::tanh, x)
                      : exactly(Op::divide, exact(1), exactly(Op::add, exact(1), exactly(Op::exp, -x)));
  const Value computed = inexact(y, {0, contract.act, accumulator_.format});
  return contract.narrow() ? stored(computed) : computed;
}

Factors Kernel::times_slope(Factors factors, Activation activation, Value y) {
  if (activation == Activation::relu) factors.push_back(just(is_positive(y)));
  if (activation == Activation::sigmoid) factors.insert(factors.end(), {just(y), complement(y)});
  if (activation != Activation::tanh) return factors;
  if (coin()) {
    factors.push_back({Monomial{}, Monomial{{y, y}, true}});
  } else {
    factors.insert(factors.end(), {just(exact(1) - y), just(exact(1) + y)});
  }
  return factors;
}

// Either addend is itself a candidate for the rounded sum, so the error is no larger than the other.
Value Kernel::add(Term a, Term b, Error error) {
  // A subnormal sum of two numbers of a format is exact, unless it is flushed.
  if (!a.fused && !b.fused && !contract.fused && !error.format.flushes) error.format.least_exponent = -126;
  if (a.fused && b.fused) a = {inexact(a.value, accumulator_)};
  return {this, computation.inexact(exactly(Op::add, a.value, b.value).step, error,
                                    b.fused ? -1 : a.value.step, a.fused ? -1 : b.value.step)};
}

Kernel::Term Kernel::multiply(Monomial monomial, bool fuse) {
  std::vector<Value>& factors = monomial.factors;
  if (factors.empty()) factors.push_back(exact(1));
  bool fused = false;
  while (factors.size() > 1) {
    const Value a = take_any(factors), b = take_any(factors);
    fused = fuse && factors.empty() && !a.selects && !b.selects;
    factors.push_back(fused ? exactly(Op::multiply, a, b) : a * b);
  }
  return {monomial.negative ? -factors[0] : factors[0], fused};
}

// Joins any two monomials, with any of their common factors taken out, until one is left.
Value Kernel::evaluate(Polynomial polynomial) {
  while (polynomial.size() > 1) {
    Monomial a = take_any(polynomial), b = take_any(polynomial), joined;
    std::erase_if(a.factors, [&](const Value& factor) {
      const auto twin = std::ranges::find(b.factors, factor.step, &Value::step);
      if (twin == b.factors.end() || coin()) return false;
      b.factors.erase(twin);
      joined.factors.push_back(factor);
      return true;
    });
    joined.factors.push_back(add(multiply(a, false), multiply(b, has_fma_), elementwise_));
    polynomial.push_back(joined);
  }
  return multiply(polynomial[0], false).value;
}

// Multiplies out any two factors, each as it stands or evaluated first, until one is left.
Value Kernel::unfinished(Factors factors) {
  const auto take = [&] { return coin() ? take_any(factors) : just(evaluate(take_any(factors))); };
  while (factors.size() > 1) {
    const Polynomial left = take(), right = take();
    Polynomial& product = factors.emplace_back();
    for (const Monomial& a : left) {
      for (Monomial b : right) {
        b.factors.insert(b.factors.end(), a.factors.begin(), a.factors.end());
        product.push_back({b.factors, a.negative != b.negative});
      }
    }
  }
  return evaluate(factors[0]);
}

Value Kernel::operand(Value a) {
  return contract.operand == 0 ? a : inexact(a, {contract.operand, 0, {11, -1022, 1023, false}});
}

std::vector<Kernel::Term> Kernel::terms_of(const Addends& addends) {
  std::vector<Term> terms;
  for (const Dot& dot : addends.products) {
    for (const auto& [a, b] : dot) {
      const Value product = exactly(Op::multiply, operand(a), operand(b));
      terms.push_back({has_fma_ ? product : inexact(product, accumulator_), has_fma_});
    }
  }
  for (const Value& term : addends.terms) terms.push_back({term});
  return terms;
}

// From first to last, which is the longest chain, or as any tree.
Value Kernel::add_up(std::vector<Term> terms, const Error& error, const Error& last) {
  if (terms.empty()) return exact(0);
  const bool in_turn = coin();
  std::ranges::reverse(terms);
  const auto take = [&] {
    if (!in_turn) return take_any(terms);
    const Term next = terms.back();
    terms.pop_back();
    return next;
  };
  while (terms.size() > 1) {
    const Term a = take(), b = take();
    terms.push_back({add(a, b, terms.empty() ? last : error)});
  }
  return terms[0].fused ? inexact(terms[0].value, accumulator_) : terms[0].value;
}

Value Kernel::reduction(const Addends& addends) {
  if (!contract.narrow()) return add_up(terms_of(addends), accumulator_, accumulator_);
  if (addends.terms.empty()) return stored(add_up(terms_of(addends), accumulator_, accumulator_));
  return add_up(terms_of(addends), accumulator_, storage_);
}

Value Kernel::sum(const Addends& addends) {
  if (!contract.narrow() || below(4) == 0) return reduction(addends);
  Addends pieces;
  for (const Dot& dot : addends.products) pieces.terms.push_back(reduction({{}, {dot}}));
  pieces.terms.insert(pieces.terms.end(), addends.terms.begin(), addends.terms.end());
  return add_up(terms_of(pieces), storage_, storage_);
}

}  // namespace seqparity::simulated
