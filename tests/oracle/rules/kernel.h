#pragma once

#include "oracle/contract.h"
#include "tests/oracle/rules/computation.h"

namespace seqparity::simulated {

class Kernel;

/// A number that a Kernel holds. The operators round as its contract allows an elementwise operation to.
struct Value {
  Kernel* kernel = nullptr;
  int step = -1;
  bool selects = false;  ///< It is 0, 1 or -1, so that a product with it is exact.
};

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value a);

struct Monomial {
  std::vector<Value> factors;  ///< None makes 1.
  bool negative = false;
};
using Polynomial = std::vector<Monomial>;
/// A product of polynomials.
using Factors = std::vector<Polynomial>;

inline Polynomial just(Value a) { return {Monomial{{a}}}; }
inline Polynomial difference(Value a, Value b) { return {Monomial{{a}}, Monomial{{b}, true}}; }
inline Polynomial complement(Value a) { return {Monomial{}, Monomial{{a}, true}}; }

/// One element of a matrix product.
using Dot = std::vector<std::pair<Value, Value>>;

/// What goes into one accumulator.
struct Addends {
  std::vector<Value> terms;
  std::vector<Dot> products;
};

/// Records what some correct kernel does. It knows the contract and nothing of the rules. Wherever a kernel
/// has a choice, of order, factoring or FMA, it draws one.
class Kernel {
 public:
  Kernel(const Contract& promised, std::uint64_t seed);

  const Contract contract;
  std::mt19937_64 random;
  Computation computation;

  int below(std::size_t count) { return static_cast<int>(random() % count); }
  bool coin() { return below(2) == 0; }

  Value exact(double value);
  /// A quotient as the source code has it, rounded when it is compiled.
  Value literal(double numerator, double denominator);
  /// Read from a tensor: rounded if the storage type cannot hold it, and perhaps zero if it is subnormal.
  Value input(double value);
  Value anywhere_in(const oracle::Ball& ball);
  /// What a tensor shows of a value that the kernel goes on with.
  Value shown(Value a);
  /// Rounded to a narrow storage type, unless every operation is already.
  Value finished(Value a);
  /// Rounded to the storage type.
  Value stored(Value a);
  /// Times a power of two, which can only underflow or overflow.
  Value scaled(Value a, double power);

  Value exp(Value x);
  Value expm1(Value x);
  Value log(Value x);
  Value log1p(Value x);
  Value sqrt(Value x);
  /// 1 or 0. The comparison may read a subnormal as zero.
  Value is_positive(Value x);
  Value is_greater(Value a, Value b);
  /// `condition`, which is 1 or 0, ? a : b
  Value select(Value condition, Value a, Value b);
  /// One of the four activations of the recurrent layers.
  Value activate(Activation activation, Value x);
  /// `factors` times the activation's derivative, from its value y.
  Factors times_slope(Factors factors, Activation activation, Value y);

  /// In some factoring.
  Value unfinished(Factors factors);
  Value formula(Factors factors) { return finished(unfinished(std::move(factors))); }
  Value product(Value a, Value b) { return finished(a * b); }
  /// As an operand of a matrix product.
  Value operand(Value a);
  /// In some order. A narrow kernel may store each matrix product and each partial sum.
  Value sum(const Addends& addends);
  /// In some order, with only the total stored.
  Value reduction(const Addends& addends);
  /// a + b, straight into the storage type.
  Value accumulated(Value a, Value b) { return add({a}, {b}, storage_); }

 private:
  friend Value operator+(Value a, Value b), operator*(Value a, Value b), operator/(Value a, Value b),
                                                                         operator-(Value a);
  using Op = Computation::Op;

  struct Term {
    Value value;
    bool fused = false;  ///< A product that has not been rounded.
  };

  Value exactly(Op op, Value a, Value b = {}) { return {this, computation.exact(op, a.step, b.step)}; }
  Value inexact(Value a, const Error& error) { return {this, computation.inexact(a.step, error)}; }
  Value as_compared(Value x);
  Value function(Value exact_result, double roundoffs, double absolute_roundoffs = 0);
  Value add(Term a, Term b, Error error);
  Term multiply(Monomial monomial, bool fuse);
  Value evaluate(Polynomial polynomial);
  std::vector<Term> terms_of(const Addends& addends);
  Value add_up(std::vector<Term> terms, const Error& error, const Error& last);
  template <class T>
  T take_any(std::vector<T>& from);

  Error storage_, accumulator_, elementwise_;
  bool has_fma_;
};

}  // namespace seqparity::simulated
