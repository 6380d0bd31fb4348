#include "oracle/derivation.h"

namespace seqparity::oracle {

void derive_outer_product(Derivation& derivation) {
  const Rules& rules = derivation.rules;
  const Index rows = derivation.sizes['B'];
  const Index m = derivation.sizes['M'];
  const Index k = derivation.sizes['K'];
  const Balls left = derivation.input("left").matrix(rows, m);
  const Balls right = derivation.input("right").matrix(rows, k);
  // All three results are matrix products, and some kernels compute them so.
  const auto times = [&](const Ball& a, const Ball& b) { return rules.as_operand(a) * rules.as_operand(b); };

  if (Balls* output = derivation.balls("output")) {
    for (Index b = 0; b < rows; ++b) {
      for (Index at = 0; at < m * k; ++at) {
        const Formula product = times(left(b, at / k), right(b, at % k));
        // One multiplication has no later factor to magnify an underflow.
        (*output)(b, at) = rules.rounded({product, product.big, 1}, 1);
      }
    }
  }
  if (!derivation.start_backward()) return;

  const Source upstream = derivation.input("grad_output");
  const auto bound_side = [&](const char* name, const Balls& other, Index own_stride, Index other_stride) {
    Balls* bound = derivation.balls(name);
    if (bound == nullptr) return;
    const Source initial = derivation.initial(name);
    for (Index b = 0; b < rows; ++b) {
      for (Index i = 0; i < bound->columns(); ++i) {
        Sum sum;
        for (Index j = 0; j < other.columns(); ++j) {
          const Formula term = times(upstream[b * m * k + i * own_stride + j * other_stride], other(b, j));
          rules.add(sum, term.finite() ? Ball{term.mid, term.rad + rules.tiny()} : kUnknown);
        }
        sum.products = true;
        (*bound)(b, i) = derivation.summed(sum, initial[b * bound->columns() + i], 1);
      }
    }
  };
  bound_side("grad_left", right, k, 1);
  bound_side("grad_right", left, 1, k);
}

}  // namespace seqparity::oracle
