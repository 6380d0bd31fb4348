#pragma once

#include "cases/case.h"

// Most libraries add two biases where we have one.

namespace seqparity {

/// Beside `bias`, the other of a library's two biases, in our gate order. With "grad_" before it, its
/// gradient.
inline constexpr std::string_view kSecondBias = "second_bias";

/// How many of the first `columns` have a second bias. With linear_before_reset, the candidate's is
/// state_bias.
Index columns_with_second_bias(const Case& subject, Convention convention, Index columns);

/// The case's `bias` as two rows that add up to it: its `bias_parts` where they count, and else two parts of
/// the same sign whose sum is exact. Where the convention has only one bias, the second is zero. A network's
/// parts lie side by side.
Tensor split_bias(const Case& subject, Convention convention);

/// Replaces `bias` among the tensors by the first row of split_bias(), and adds the second as kSecondBias.
void put_bias_parts(const Case& subject, Convention convention, Tensors& tensors);

/// Gives the second bias of each part the gradient of the first.
void copy_bias_gradients(const Layer& layer, Tensors& tensors);

/// The reverse of put_bias_parts(): replaces the case's two biases by their sum, and keeps both as its
/// `bias_parts`.
void add_biases(Case& subject);

}  // namespace seqparity
