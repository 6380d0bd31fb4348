#pragma once

#include <optional>

#include "layers/attributes.h"
#include "tests/oracle/rules/kernel.h"

namespace seqparity::simulated {

/// x limited to +- threshold, and the slope of that.
struct Clipped {
  Value value, slope;
};
Clipped clip(Kernel& kernel, double threshold, Value x);

/// One use of an activation that a recurrent cell can have, in one of the forms that libraries give it.
class CellActivation {
 public:
  /// `in_range` allows the forms with an intermediate that overflows before the result does.
  CellActivation(Kernel& kernel, const ActivationFunction& function, std::optional<double> threshold, Value x,
                 bool in_range);

  Value value() const { return y_; }
  /// The product of `factors` and the slope, which it takes from x or from y.
  Value gradient(Factors factors) const;

 private:
  Value forward();
  Value hard_sigmoid();
  Value hard_sigmoid_is_live(bool from_y) const;
  Factors times_slope(Factors factors, bool from_y) const;
  Value passed_on(const Factors& factors) const;
  Value gradient_of_two_pieces(const Factors& factors, bool from_y) const;

  Kernel& kernel_;
  ActivationFunction function_;
  bool in_range_;
  Value x_, y_, alpha_, beta_;
  std::optional<Value> clip_slope_;
  double divisor_ = 0;  ///< The 6 of a hard sigmoid that is computed as relu6(x + 3) / 6, or else 0.
};

}  // namespace seqparity::simulated
