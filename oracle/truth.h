#pragma once

#include <optional>

#include "cases/case.h"

// The layers' equations at 50 digits. A multiply-add takes about 100 ns and an exp 10 us, so keep cases
// small.

namespace seqparity {

/// The wanted tensors of a valid case, each value rounded once to `dtype`.
Result truth(const Case& subject, DType dtype);

/// The same at 100 digits.
Result finer_truth(const Case& subject, DType dtype);

/// The truth in the case's type, if 100 digits confirm it. A long chaotic sequence can eat all 50.
std::optional<Result> confirmed_truth(const Case& subject);

/// The truth's backward pass against central differences of its forward pass, along one fixed direction for
/// each wanted gradient: the largest difference, relative to the sizes of the terms. The case must keep its
/// values away from kinks.
double truth_gradient_error(const Case& subject);

/// About how many bytes confirmed_truth() needs.
double truth_memory(const Case& subject);

}  // namespace seqparity
