#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "layers/all.h"
#include "oracle/derivation.h"
#include "tests/oracle/rules/kernel.h"

namespace seqparity::simulated {

using oracle::Ball;
using oracle::Rules;

/// A quantity as the rules bound it and as the kernel holds it.
struct Both {
  Ball ball;
  Value value;
};

/// One draw of a property: a kernel, the rules of its contract, and data for them.
class Draw : public Kernel {
 public:
  Draw(const Contract& promised, std::uint64_t seed, bool at_the_ends)
      : Kernel(promised, seed), rules(promised, false), extreme(at_the_ends) {}

  const Rules rules;
  const bool extreme;  ///< Whether some numbers are near underflow or overflow, or their products are.
  double reach = 0;    ///< The largest error over bound so far.

  double storable(double value) const { return round_to(contract.storage, value); }
  double sign() { return coin() ? 1 : -1; }

  double number() {
    const double tiny = contract.tiny, huge = contract.huge;
    const std::array<double, 6> scales = {1, 1, 2 * tiny, std::sqrt(tiny), std::sqrt(huge), huge / 4};
    const double scale = extreme ? scales.at(below(scales.size())) : 1;
    const double size = scale * std::exp2(uniform(random, -4, 1.5));
    return storable(sign() * size);
  }

  /// An alpha or a beta: a usual one, which the type may not hold, or any other.
  double parameter() {
    const std::array<double, 8> usual = {0, 1, 0.01, 0.2, 0.25, 0.5, 1.0 / 6, 1.6732632423543772};
    return coin() ? usual.at(below(usual.size())) : (below(4) == 0 ? -1 : 1) * uniform(random, 0.05, 2.5);
  }

  /// Exact, or anywhere in a ball that is a few roundoffs wide or a good part of the number.
  Both around(double mid) {
    const std::array<double, 4> widths = {0, 0, 3 * contract.elem, 0.1};
    const Ball ball{mid, std::abs(mid) * widths.at(below(widths.size()))};
    return ball.rad == 0 ? Both{rules.given(mid), input(mid)} : anywhere(ball);
  }

  /// Like every ball that the rules make, it has `tiny` to spare around a subnormal.
  Both anywhere(const Ball& ball) {
    const bool near_zero = ball.mid != 0 && std::abs(ball.mid) - ball.rad < contract.tiny;
    return {{ball.mid, ball.rad + (near_zero ? rules.tiny() : 0)}, anywhere_in(ball)};
  }

  /// Runs with each kind of errors, the last two aimed at `result`, and calls `check` after each run.
  void run_each_way(Value result, const std::function<void()>& check) {
    for (const Errors errors : {Errors::nearest, Errors::random, Errors::lowest, Errors::highest}) {
      computation.run(errors, random, result.step);
      check();
    }
  }

  /// In the latest run.
  void expect_is_inside(Value value, const Ball& ball, std::string_view what = "") {
    // A radius is itself rounded to double.
    constexpr double kMost = 1 + 0x1p-48;
    const double ratio = computation.error_over_bound(value.step, ball);
    reach = std::max(reach, ratio);
    if (ratio <= kMost) return;
    ADD_FAILURE() << what << " " << computation.value(value.step) << " is " << ratio << " radii from "
                  << ball.mid << " +- " << ball.rad;
  }

  void expect_stays_inside(Value value, const Ball& ball) {
    run_each_way(value, [&] { expect_is_inside(value, ball); });
  }
};

/// Tries `property` under each standard contract, on `draws` draws of ordinary numbers and `extreme_draws` of
/// extreme ones. Some draw must use `least_reach` of a radius, so that unknown or huge balls do not pass.
/// --gtest_random_seed=N gives other draws.
inline void for_every_contract(int draws, int extreme_draws, const std::function<void(Draw&)>& property,
                               double least_reach = 0.1) {
  std::uint64_t seed = static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed)) << 32;
  for (const Contract& contract : standard_contracts()) {
    double reach = 0;
    for (int i = 0; i < draws + extreme_draws; ++i) {
      Draw draw(contract, ++seed, i >= draws);
      property(draw);
      ASSERT_FALSE(testing::Test::HasFailure())
          << contract.name << ", draw " << i
          << "; replay with --gtest_random_seed=" << GTEST_FLAG_GET(random_seed);
      reach = std::max(reach, draw.reach);
    }
    EXPECT_GT(reach, least_reach) << contract.name;
  }
}

/// For the rules that belong to a Derivation, which needs some case.
inline oracle::Derivation derivation_under(const Contract& contract) {
  static const Result nothing;
  static const Case subject = [] {
    Case any(outer_product_layer(), DType::float32);
    any.tensors["left"] = any.tensors["right"] = Tensor(any.dtype, {1, 1});
    return any;
  }();
  return {subject, {}, nothing, contract, false};
}

}  // namespace seqparity::simulated
