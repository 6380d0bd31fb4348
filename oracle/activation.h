#pragma once

#include <span>

#include "layers/attributes.h"
#include "oracle/rules.h"

// Activations. exp, log and log1p may be off by 16 roundoffs relative, log by as many
// absolute, and division and sqrt by 2.

namespace seqparity::oracle {

/// A number in the equations, which a kernel may round to its type.
Ball constant(const Rules& rules, double number);

/// Any elementwise activation.
Ball activated(const Rules& rules, const ActivationFunction& function, const Ball& x);
/// upstream * f'(x), whether the kernel computes f' from x or from y = f(x). If `upstream` is a product that
/// has `pending` roundings to come, the slope is one more of its factors, in any order.
Ball activation_gradient(const Rules& rules, const ActivationFunction& function, const Ball& x, const Ball& y,
                         const Formula& upstream, int pending = 0);

/// x limited to +- threshold, and its slope. At either end, both slopes are right.
Ball clipped(const Rules& rules, double threshold, const Ball& x);
Ball clip_slope(const Rules& rules, double threshold, const Ball& x);

void softmax(const Rules& rules, std::span<const Ball> x, Ball* y);
void softmax_gradient(const Rules& rules, std::span<const Ball> y, const Ball* upstream, Ball* dx);

}  // namespace seqparity::oracle
