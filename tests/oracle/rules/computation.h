#pragma once

#include <memory>
#include <random>
#include <vector>

#include "oracle/ball.h"

namespace seqparity::simulated {

/// A binary floating-point format.
struct Format {
  int bits;            ///< Of the significand.
  int least_exponent;  ///< Of a normal number.
  int most_exponent;
  bool flushes = true;  ///< Whether a subnormal may become zero.
};

/// How far one step may stray from its exact result.
struct Error {
  double relative = 0;
  double absolute = 0;
  Format format{};  ///< What it rounds to, underflows in and overflows in. None if `bits` is 0.
  /// Taken the other way when a result is pushed, because it moves the ball and not the result.
  bool opposed = false;
};

/// What each step does with its allowance.
enum class Errors {
  nearest,  ///< Really rounds to its format, ties to even.
  random,   ///< Goes to either end of it, or anywhere between.
  lowest,   ///< Goes to the end that lowers one chosen result.
  highest,
};

/// A straight-line program that runs at 50 digits. It is exact but for its inexact() steps. Steps are named
/// by their index.
class Computation {
 public:
  enum class Op { constant, inexact, add, multiply, divide, exp, log, sqrt, tanh, is_positive };

  Computation();
  ~Computation();

  int constant(double value);
  int exact(Op op, int a, int b = -1);
  /// The error is also no larger than the steps `at_most` and `and_at_most`, where they are given.
  int inexact(int a, const Error& error, int at_most = -1, int and_at_most = -1);

  /// Errors::lowest and Errors::highest push `result`, by the signs of its derivatives in the latest run with
  /// Errors::nearest.
  void run(Errors errors, std::mt19937_64& random, int result = -1);
  /// In the latest run.
  double value(int step) const;
  /// In the latest run, at 50 digits. Above 1 is outside; it is 0 if the ball is unknown.
  double error_over_bound(int step, const oracle::Ball& ball) const;

 private:
  struct Step {
    Op op;
    int a = -1, b = -1, c = -1;
    double constant = 0;
    Error error;
  };
  struct Values;

  int append(const Step& step);
  std::vector<double> derivatives_of(int result) const;

  std::vector<Step> steps_;
  std::vector<double> nearest_;
  std::unique_ptr<Values> values_;
};

/// In [low, high), with the same values on every standard library.
inline double uniform(std::mt19937_64& random, double low, double high) {
  return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
}

}  // namespace seqparity::simulated
