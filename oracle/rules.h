#pragma once

#include <array>

#include "oracle/ball.h"
#include "oracle/contract.h"

// What a contract allows each kind of operation to lose. The counts are derived by hand; docs/verdicts.md
// gives the reasoning.

namespace seqparity::oracle {

/// The width of the likely bound, in root-sum-squares.
inline constexpr double kLikelyWidth = 4;

/// Terms and matrix products on their way to one accumulator, in any order, with or without FMA.
struct Sum {
  double mid = 0;
  double rad = 0;      ///< What the terms bring with them.
  double mag = 0;      ///< The sum of all terms' sizes.
  double squares = 0;  ///< The sum of their squares.
  double parts = 0;    ///< As mag, but with each matrix product summed first.
  double count = 0;    ///< Terms that are not zero.
  double pieces = 0;   ///< Those that a narrow kernel may have stored: single terms and whole products.
  bool products = false;

  /// Takes another's terms into the same accumulator.
  Sum& operator+=(const Sum& other) {
    *this = {mid + other.mid,     rad + other.rad,     mag + other.mag,       squares + other.squares,
             parts + other.parts, count + other.count, pieces + other.pieces, products || other.products};
    return *this;
  }
};

/// For a reduction, whose terms a narrow kernel adds in its wide accumulator without storing them on the way.
inline void store_only_the_total(Sum& sum) {
  sum.pieces = std::min(sum.pieces, 1.0);
  sum.parts = std::abs(sum.mid) + sum.rad;
}

class Rules {
 public:
  /// In one formula.
  static constexpr int kMostRoundings = 16;

  /// With `likely`, sums get the statistical bound, which only holds for random data.
  Rules(Contract contract, bool likely);

  const Contract& contract() const { return contract_; }
  bool likely() const { return likely_; }

  /// Backward may drop a NaN at a kink or where a gradient is absent, so there none is demanded.
  void start_backward() { forward_ = false; }
  bool demands_nan() const { return forward_; }

  /// The relative error of n roundings by the kernel and as many by the judge.
  static double gamma(double n, double unit) {
    const double total = n * (unit + kOwn);
    return total < 1 ? total / (1 - total) : kInfinity;
  }

  /// `peak` is the most that any order of evaluation can reach. If that can overflow, nothing is known.
  Ball capped(double mid, double rad, double peak) const {
    if (peak + rad < contract_.huge) return {mid, rad};
    return forward_ && std::isnan(mid) ? kMustBeNan : kUnknown;
  }

  /// An input: exact, except that a subnormal may be read as zero.
  Ball given(double value) const {
    const double size = std::abs(value);
    return capped(value, size < contract_.tiny && size > 0 ? tiny_ : 0, size);
  }

  /// A value that the kernel may or may not have rounded to its storage type before going on.
  Ball stored(const Ball& value) const {
    return capped(value.mid, value.rad + one_store_ * value.mag() + tiny_, std::abs(value.mid));
  }

  Ball as_operand(const Ball& value) const {
    return contract_.operand == 0 ? value : Ball{value.mid, value.rad + contract_.operand * value.mag()};
  }

  /// The rounding error of `formula` in any factoring in which no monomial meets more than k roundings.
  double slack(const Formula& formula, int k) const {
    double error = elementwise_[k] * formula.big;
    if (stores_formulas_) error += one_store_ * (formula.mag() + error);
    return error + k * tiny_ * formula.amp;
  }

  Ball rounded(const Formula& formula, int k) const {
    const double peak = std::max(formula.big, formula.peak) * (1 + elementwise_[k]);
    // Exact zeros stay exact, which pins slopes at kinks. In float64 the judge's own zero may be an
    // underflow.
    if (formula.big == 0 && peak < contract_.huge && contract_.storage != DType::float64) return {};
    return capped(formula.mid, formula.rad + slack(formula, k), peak);
  }

  /// A gate as the factor of a state. A kernel may skip the product with an absent state, and a NaN with it.
  static Ball gating(const Ball& gate, const Ball& state) {
    return state.mag() == 0 && std::isnan(gate.mid) ? kUnknown : gate;
  }

  /// A zero that is uncertain only by underflow. It adds at most twice its size to a sum's error, so it is
  /// not counted as a term, which keeps sparse sums tight.
  bool faint(const Ball& value) const { return value.mid == 0 && value.rad <= 64 * tiny_; }

  void add(Sum& sum, const Ball& term) const {
    if (faint(term)) {
      sum.rad += 3 * term.rad;
      return;
    }
    const double size = term.mag();
    sum.mid += term.mid;
    sum.rad += term.rad;
    sum.mag += size;
    sum.parts += size;
    sum.squares += size * size;
    sum.count += 1;
    sum.pieces += 1;
  }

  Ball total(const Sum& sum) const {
    if (sum.count == 0 || (sum.count == 1 && !sum.products)) return capped(sum.mid, sum.rad, sum.mag);
    const double n = sum.count + 2.0;
    double error = gamma(n, contract_.acc) * sum.mag;
    if (likely_) {
      error = std::fmin(
          error, kLikelyWidth * (contract_.acc + kOwn) * std::sqrt(n * (sum.mid * sum.mid + sum.squares)));
    }
    if (contract_.narrow()) error += gamma(sum.pieces, contract_.elem) * (sum.parts + error);
    return capped(sum.mid, sum.rad + error + n * tiny_, sum.mag);
  }

  /// One of the four basic activations.
  Ball activate(Activation activation, const Ball& x) const;
  /// Its derivative, from its value.
  Formula slope(Activation activation, const Ball& y) const;

  /// What a visible product `seen` = z * factor, of at most k roundings, implies about z. Unknown if nothing.
  Ball quotient(const Ball& z, const Formula& factor, const Ball& seen, int k) const;
  /// The arguments that `activate` can turn into a value in y.
  Ball preimage(Activation activation, const Ball& y) const;
  /// A carried value, narrowed by what is `implied` of it. If the two do not meet, the tensor that implied it
  /// has failed already.
  Ball narrowed(const Ball& carried, const Ball& implied) const;

  /// The contract's, plus what the judge's own underflow may lose.
  double tiny() const { return tiny_; }
  double one_store() const { return one_store_; }

 private:
  /// Of sigmoid or tanh, whose value is at most `size`.
  double activation_error(double size) const;

  Contract contract_;
  bool likely_;
  bool forward_ = true;
  bool stores_formulas_;
  double tiny_;
  double one_store_;
  std::array<double, kMostRoundings + 1> elementwise_{};
};

}  // namespace seqparity::oracle
