#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <iostream>
#include <random>

#include "optimized/cpu/cpu.h"

// The accuracy of the elementary functions, through seq_concat, against the C library in a wider type.

namespace seqparity::testing {
namespace {

template <class T>
std::vector<T> activated(Activation activation, const std::vector<T>& x) {
  std::vector<T> y(x.size());
  const std::array<Index, 2> all = {0, 1};
  const std::array<Index, 2> none = {0, 0};
  forward(cpu::kernels<T>(), SeqConcat<T>{.left = {x.data(), 1, std::ssize(x)},
                                          .left_offsets = all,
                                          .right = {nullptr, 0, std::ssize(x)},
                                          .right_offsets = none,
                                          .activation = activation,
                                          .output = {y.data(), 1, std::ssize(x)}});
  return y;
}

template <class Wide>
Wide exact_value(Activation activation, Wide x) {
  switch (activation) {
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::tanh:
      return std::tanh(x);
    case Activation::exponential:
      return std::exp(x);
    case Activation::log:
      return std::log(x);
    default:
      return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
  }
}

/// The worst error of one function over the arguments that it is shown.
template <class T>
class WorstError {
 public:
  explicit WorstError(Activation activation) : activation_(activation) {}

  void measure(const std::vector<T>& x) {
    const std::vector<T> y = activated(activation_, x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (const double error = ulps(y[i], exact_value<Wide>(activation_, x[i])); error > ulps_) {
        ulps_ = error;
        argument_ = x[i];
      }
    }
  }

  void expect_within(double limit, const char* name) const {
    std::cout << name << " in " << 8 * sizeof(T) << " bits: " << ulps_ << " ulp at " << argument_ << "\n";
    EXPECT_LE(ulps_, limit) << name;
  }

 private:
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  using Limits = std::numeric_limits<T>;

  /// Infinite for a value out of range, a wrong NaN or infinity, or more than an underflow's error near zero.
  double ulps(T got, Wide exact) const {
    if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : INFINITY;
    if (activation_ == Activation::sigmoid && (got < 0 || got > 1)) return INFINITY;
    if (activation_ == Activation::tanh && (got < -1 || got > 1)) return INFINITY;
    if (std::isinf(static_cast<T>(exact))) return got == static_cast<T>(exact) ? 0 : INFINITY;
    const Wide error = std::abs(got - exact);
    if (std::abs(exact) < kLeastNormal) return error < kLeastNormal ? 0 : INFINITY;
    return static_cast<double>(std::ldexp(error, Limits::digits - 1 - std::ilogb(exact)));
  }

  static constexpr Wide kLeastNormal = Limits::min();
  Activation activation_;
  double ulps_ = 0;
  T argument_ = 0;
};

template <class T, class Bits>
void check_on_samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x = {0, 1, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), NAN};
  std::mt19937_64 random(1);
  for (int i = 0; i < 10000; ++i) {
    x.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    for (const double reach : {2.0, 20.0, Limits::max_exponent * 0.75}) {
      x.push_back(static_cast<T>(static_cast<double>(random()) * 0x1p-64 * reach));
    }
  }
  for (std::size_t i = 0, size = x.size(); i < size; ++i) x.push_back(-x[i]);
  for (const auto& [activation, name] :
       {std::pair(Activation::sigmoid, "sigmoid"), std::pair(Activation::tanh, "tanh"),
        std::pair(Activation::exponential, "exponential"), std::pair(Activation::log, "log"),
        std::pair(Activation::softrelu, "softrelu")}) {
    WorstError<T> worst(activation);
    worst.measure(x);
    worst.expect_within(4, name);
  }
}

void check_on_every_float(Activation activation, const char* name) {
  WorstError<float> worst(activation);
  std::vector<float> x(1 << 16);
  std::uint32_t bits = 0;
  do {
    for (float& value : x) value = std::bit_cast<float>(bits++);
    worst.measure(x);
  } while (bits != 0);
  worst.expect_within(4, name);
}

TEST(Activations, AreAccurateOnSamplesOfFloat32) { check_on_samples<float, std::uint32_t>(); }
TEST(Activations, AreAccurateOnSamplesOfFloat64) { check_on_samples<double, std::uint64_t>(); }

// These take minutes: --gtest_also_run_disabled_tests.
TEST(Activations, DISABLED_SigmoidIsAccurateOnEveryFloat32) {
  check_on_every_float(Activation::sigmoid, "sigmoid");
}
TEST(Activations, DISABLED_TanhIsAccurateOnEveryFloat32) { check_on_every_float(Activation::tanh, "tanh"); }

}  // namespace
}  // namespace seqparity::testing
