#pragma once

#include <span>
#include <string_view>

#include "layers/layer.h"

namespace seqparity {

/// A tensor as validation sees it. Only the data of offsets is read.
struct Argument {
  std::string_view name;
  std::span<const Index> shape;
  const void* data = nullptr;
};

/// Checks the tensors that are present against the layer's description, and that no required input is absent.
/// Throws Error, prefixed with the layer's name. Allocates nothing on success.
Sizes validate(const Layer& layer, const Attributes& attributes, std::span<const Argument> arguments);

}  // namespace seqparity
