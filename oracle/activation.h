#pragma once

#include <span>

#include "oracle/rules.h"

// The activations of seq_concat. exp, log and log1p may be off by 16 roundoffs relative, log by as many
// absolute, and division and sqrt by 2.

namespace seqparity::oracle {

/// Any elementwise activation.
Ball activated(const Rules& rules, Activation activation, const Ball& x);
/// upstream * f'(x), whether the kernel computes f' from x or from y = f(x).
Ball activation_gradient(const Rules& rules, Activation activation, const Ball& x, const Ball& y,
                         const Ball& upstream);

void softmax(const Rules& rules, std::span<const Ball> x, Ball* y);
void softmax_gradient(const Rules& rules, std::span<const Ball> y, const Ball* upstream, Ball* dx);

}  // namespace seqparity::oracle
