#pragma once

#include "oracle/rules.h"
#include "oracle/sensitivity/lanes.h"

namespace seqparity::oracle {

/// What a contract lets each kind of operation add to an exact value. The worst radii follow Rules. The
/// likely ones are a model, which bench/networks.py holds to real kernels.
class Radii {
 public:
  explicit Radii(const Contract& contract)
      : rules(contract, false),
        acc(contract.acc + kOwn),
        elem(contract.elem + kOwn),
        stored(contract.narrow() ? elem : 0),
        operand(contract.operand),
        // Below this, the judge's own squares would underflow.
        tiny(std::max(rules.tiny(), 1e-140)),
        arithmetic_(contract.narrow() && contract.fused ? acc : elem),
        closing_(contract.narrow() && contract.fused ? elem : 0) {}

  Rules rules;
  double acc, elem, stored, operand, tiny;

  /// An input, which a kernel rounds if its type cannot hold it.
  Radius given(double value) const {
    const double size = std::abs(value);
    const bool fits = round_to(rules.contract().storage, value) == value;
    const double radius = (fits ? 0 : elem * size) + (size > 0 && (size < tiny || !fits) ? tiny : 0);
    return {radius, radius};
  }

  /// A formula whose monomials' sizes add up to `big`, of at most `roundings` in any factoring.
  Radius formula(double value, double big, int roundings) const {
    const double rest = closing_ * std::abs(value) + (big > 0 ? tiny : 0);
    return {roundings * (arithmetic_ * big + rest), arithmetic_ * (roundings > 1 ? big / 2 : big) + rest};
  }

  /// A matrix product of `count` terms, which may share an accumulator with up to `longest`.
  Radius product(double value, double squares, double count, double longest) const {
    const double most = std::sqrt(count * squares);
    const double typical = std::sqrt(value * value + squares);
    const double underflow = typical > 0 || value != 0 ? tiny : 0;
    return {(longest + 2) * (acc * most + underflow) + 2 * stored * typical,
            (kSumWidth * acc * std::sqrt(count) + 0.7 * stored) * typical + underflow};
  }

  /// A sum of `count` products that are not zero, whose sizes add up to `size`.
  Radius sum_of_products(double value, double size, double squares, double count) const {
    if (count == 0) return {};
    const double likely = count == 1 ? size : kSumWidth * std::sqrt(count * (value * value + squares));
    return {(count + 2) * (acc * size + tiny), acc * likely + tiny};
  }

  /// Of a sum's error, in units of its rms if each addition were off by a whole roundoff.
  static constexpr double kSumWidth = 2;

 private:
  double arithmetic_;  ///< The roundoff inside a formula.
  double closing_;     ///< That of storing it, if its inside is wider.
};

}  // namespace seqparity::oracle
