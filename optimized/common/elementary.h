#pragma once

#include "optimized/common/scalar.h"

// exp, log, sigmoid and tanh from basic operations only. All keep a NaN. The tests of this folder hold them
// to 4 ulp wherever the result is normal; docs/reproducibility.md has the measured errors.

namespace seqparity::common {

/// A constant that depends on the precision of V.
template <class V>
SEQPARITY_FORMULA V constant(float for_float, double for_double) {
  if constexpr (kIsFloat<V>) {
    return V(for_float);
  } else {
    return V(for_double);
  }
}

template <class V>
SEQPARITY_FORMULA V constant(double value) {
  return constant<V>(static_cast<float>(value), value);
}

namespace elementary {

/// Horner's rule, with the coefficients from the highest degree down.
template <class V, class... Rest>
SEQPARITY_FORMULA V polynomial(V x, double highest, Rest... rest) {
  V sum = constant<V>(highest);
  ((sum = mul_add(sum, x, constant<V>(rest))), ...);
  return sum;
}

/// (e^r - 1) / r for |r| <= ln(2) / 2: one plus r times a Chebyshev fit.
template <class V>
SEQPARITY_FORMULA V expm1_over_argument(V r) {
  if constexpr (kIsFloat<V>) {
    return polynomial(r, 0x1.6d112cp-10, 0x1.120b9p-7, 0x1.55551ap-5, 0x1.5554dcp-3, 0.5, 1.0);
  } else {
    return polynomial(r, 0x1.1f7315649f2d7p-29, 0x1.af4e092e1705bp-26, 0x1.27e4db5bb725ap-22,
                      0x1.71de02225a2f3p-19, 0x1.a01a01a6db488p-16, 0x1.a01a01abeccc3p-13,
                      0x1.6c16c16c162cfp-10, 0x1.11111111100d3p-7, 0x1.5555555555556p-5, 0x1.5555555555557p-3,
                      0.5, 1.0);
  }
}

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr double kLog2E = 0x1.71547652b82fep+0;

/// ln(2) less its nearest V.
template <class V>
SEQPARITY_FORMULA V ln2_remainder() {
  return constant<V>(-0x1.05c61p-29F, 0x1.abc9e3b39803fp-56);
}

/// Adding this rounds a small number to an integer n, and leaves the exponent field of 2^n in the low bits.
template <class V>
SEQPARITY_FORMULA V rounder() {
  return constant<V>(0x1.8p23F + 127, 0x1.8p52 + 1023);
}

/// For an integer n. Just outside the exponents of normal numbers it gives 0 and infinity.
template <class V>
SEQPARITY_FORMULA V power_of_two(V n) {
  return low_bits_to_exponent(n + rounder<V>());
}

/// e^(x - n ln(2)), for n the integer nearest to x / ln(2).
template <class V>
SEQPARITY_FORMULA V exp_of_remainder(V x, V n) {
  const V r = neg_mul_add(n, ln2_remainder<V>(), neg_mul_add(n, constant<V>(kLn2), x));
  return mul_add(expm1_over_argument(r), r, V(1));
}

}  // namespace elementary

template <class V>
SEQPARITY_FORMULA V exponential(V argument) {
  using namespace elementary;
  const V x = at_most(at_least(argument, constant<V>(-110, -760)), constant<V>(89, 710));
  const V n = mul_add(x, constant<V>(kLog2E), rounder<V>()) - rounder<V>();
  // Two factors, because 2^n itself may be out of range.
  const V half = mul_add(n, V(0.5), rounder<V>()) - rounder<V>();
  return exp_of_remainder(x, n) * power_of_two(half) * power_of_two(n - half);
}

/// e^x / (e^x + 1), in [0, 1]. The lower clamp makes e^x exactly 0; at the upper the result is already 1.
template <class V>
SEQPARITY_FORMULA V sigmoid(V argument) {
  using namespace elementary;
  const V x = at_most(at_least(argument, constant<V>(-88, -709)), V(40));
  const V rounded = mul_add(x, constant<V>(kLog2E), rounder<V>());
  const V e = exp_of_remainder(x, rounded - rounder<V>()) * low_bits_to_exponent(rounded);
  return e / (e + V(1));
}

/// m / (m + 2) with m = e^(2|x|) - 1, and the sign of x: odd, and in [-1, 1].
template <class V>
SEQPARITY_FORMULA V hyperbolic_tangent(V x) {
  using namespace elementary;
  const V twice = at_most(magnitude(x + x), V(40));
  const V rounded = mul_add(twice, constant<V>(kLog2E), rounder<V>());
  const V scale = low_bits_to_exponent(rounded);
  // The remainder of ln(2) is left out: it grows with the argument, whose effect on the result shrinks
  // faster.
  const V r = neg_mul_add(rounded - rounder<V>(), constant<V>(kLn2), twice);
  const V m = mul_add(scale * r, expm1_over_argument(r), scale - V(1));
  return with_sign_of(m / (m + V(2)), x);
}

/// With x = 2^n m and m in [sqrt(1/2), sqrt(2)]: n ln(2) + 2 atanh((m - 1) / (m + 1)).
template <class V>
SEQPARITY_FORMULA V logarithm(V x) {
  using namespace elementary;
  // Scaled towards 1, subnormal and huge arguments have a power of two whose inverse is normal.
  const auto small = x < V(1);
  const V scaled = x * choose(small, V(0x1p60), V(0x1p-60));
  const V whole = constant<V>(0x1p23F, 0x1p52);
  const V n_scaled = exponent_to_low_bits(scaled * constant<V>(0x1.6a09e667f3bcdp+0), whole) -
                     constant<V>(0x1p23F + 127, 0x1p52 + 1023);
  const V m = scaled * power_of_two(-n_scaled);
  const V n = n_scaled + choose(small, V(-60), V(60));

  const V f = m - V(1);
  const V s = f / (m + V(1));
  const V z = s * s;
  V series;
  if constexpr (kIsFloat<V>) {
    series = polynomial(z, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3);
  } else {
    series = polynomial(z, 2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7,
                        2.0 / 5, 2.0 / 3);
  }
  // 2s = f - s f, which keeps the rounding of s out of the leading term.
  const V log_m = neg_mul_add(s, neg_mul_add(z, series, f), f);
  const V result = mul_add(n, constant<V>(kLn2), mul_add(n, ln2_remainder<V>(), log_m));

  const V infinity = V(INFINITY);
  return choose(x > V(0), choose(x < infinity, result, x), choose(x == V(0), -infinity, V(NAN)));
}

/// log(1 + t) for t in [0, 1]. The second term gives back what rounding 1 + t lost.
template <class V>
SEQPARITY_FORMULA V log_one_plus(V t) {
  const V sum = V(1) + t;
  return logarithm(sum) + (t - (sum - V(1))) / sum;
}

}  // namespace seqparity::common
