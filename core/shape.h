#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/view.h"

namespace seqparity {

using Shape = std::vector<Index>;

Index element_count(const Shape& shape);
/// "16 x 48"
std::string describe(std::span<const Index> shape);

}  // namespace seqparity
