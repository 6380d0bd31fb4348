#pragma once

#include "harness/adapters/kernel_adapter.h"
#include "reference/backend.h"

namespace seqparity {

/// A float32 forward pass as ONNX, PyTorch or Keras define it, with sigmoid and tanh. It shares nothing with
/// the translation that it tests. Outputs have the library's names, and only their elements' order is the
/// library's.
Tensors library_forward(const Layer& layer, const Attributes& attributes, const DataFormat& data_format,
                        const Tensors& given);

/// Forward and backward in any data format, by way of the reference loops. `after` may then spoil the call.
UserKernel reference_kernel(const Layer& layer, const DataFormat& data_format, const std::string& limits,
                            const std::function<void(const UserCall&)>& after = {});

/// Null if the call has none of that name.
const UserBuffer* buffer_named(const UserCall& call, std::string_view name);

}  // namespace seqparity
