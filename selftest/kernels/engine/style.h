#pragma once

#include "cases/tensor.h"

namespace seqparity::selftest {

/// The order in which a sum takes its terms.
enum class Order {
  forward,
  reversed,
  pairwise,
  lanes,  ///< Style::parts interleaved partial sums, as SIMD registers hold them.
  split,  ///< Style::parts contiguous partial sums, as split-K or threads make them.
};

/// Ways to write (1 - u) * a + u * b.
enum class Blend {
  weighted,
  from_first,      ///< a + u * (b - a)
  from_second,     ///< b + (1 - u) * (a - b)
  multiplied_out,  ///< a - u * a + u * b
};

/// Ways to write the derivatives of sigmoid and tanh.
enum class Slope {
  usual,          ///< y * (1 - y) and 1 - y * y
  rearranged,     ///< y - y * y and (1 - y) * (1 + y)
  from_argument,  ///< With exp, from the saved argument.
};

enum class Softmax { divide, reciprocal, online };

/// The faults that cannot be modelled from outside a kernel.
enum class Defect {
  none,
  state_not_reset,
  first_step_skips_state_bias,
  peephole_outside,
  peephole_old_cell,
  cell_clipped,
  gates_overwritten,
  slope_one_at_kink,
  softmax_unshifted,
  narrow_accumulator,
};

/// The products whose operands are truncated to TF32.
struct Tf32 {
  bool forward = false;
  bool backward = false;
  bool weight_gradient = false;
};

/// How the engine computes. The defaults are plain loops.
struct Style {
  Order order = Order::forward;
  Index parts = 8;
  /// A sum starts from what it is added to, be it a bias or a gradient's buffer; else that is added last.
  bool addend_first = true;
  bool bias_last = false;
  /// A step's upstream gradient enters the accumulator before the products of the step after it.
  bool upstream_first = false;
  bool fma = false;
  Blend blend = Blend::weighted;
  Slope slope = Slope::usual;
  Softmax softmax = Softmax::divide;

  // Null means the exact function.
  float (*sigmoid)(float) = nullptr;
  float (*tanh)(float) = nullptr;
  float (*relu)(float) = nullptr;

  Tf32 tf32;
  // Only the two 16-bit types round.
  DType stored = DType::float64;  ///< Of the carried state and of whole tensors between operations.
  DType saved = DType::float64;   ///< Of the gates that backward reads.
  bool eager = false;             ///< Every elementwise operation rounds to `stored`.

  Defect defect = Defect::none;
  Index dropped_row = -1;  ///< Left out of the weight gradients.
};

}  // namespace seqparity::selftest
