#pragma once

#include <optional>

#include "cases/tensor.h"
#include "layers/layer.h"

// From tensors as people save them to tensors as a layer describes them. What these functions do not
// recognise they leave for validation to refuse.

namespace seqparity {

/// Turns lengths into offsets, offsets of any type into int64, [1, n] and [n, 1] into vectors, and Paddle's
/// flat weight into the layer's own.
void normalize_forms(const Layer& layer, Tensors& tensors);

/// The widths that a case's tensors imply. Those that only empty tensors have are 1.
Sizes implied_widths(const Layer& layer, const Attributes& attributes, const Tensors& tensors);
/// Gives each matrix that was saved as [] its columns.
void widen_empty_matrices(const Layer& layer, const Sizes& sizes, Tensors& tensors);

/// Unset if any value would change.
std::optional<Tensor> converted_exactly(const Tensor& tensor, DType dtype);
/// Whether each number is a value of `dtype`, printed to however many digits it has.
bool printed_from(const Tensor& decimals, DType dtype);

}  // namespace seqparity
