#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "layers/layer.h"

namespace seqparity {

// A network is a stack of one recurrent layer, in one or both directions, and is described as a Layer itself.
// It takes the first layer's `input` and gives the last one's `hidden`, with the directions side by side.
// Each Part has its own parameters and its own initial and final states.

inline constexpr int kMostLayers = 16;

/// num_layers, bidirectional and dropout.
std::vector<AttributeSpec> network_attributes();

/// The network of a layer that the attributes ask for, or the single layer. It lives for ever.
const Layer& network_of(const Layer& layer, const Attributes& attributes);

/// As a single layer, a part has these attributes and sizes.
Attributes attributes_of(const Part& part, Attributes network);
Sizes sizes_of(const Part& part, const Layer& network, Sizes sizes);

/// Whether each part has a tensor of its own for this one.
bool is_per_part(const TensorSpec& spec);
/// A name without its part's suffix.
std::string without_part(std::string_view name);
/// "layer 1, reverse"
std::string describe(const Part& part, const Layer& network);

}  // namespace seqparity
