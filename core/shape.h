#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/view.h"

namespace seqparity {

using Shape = std::vector<Index>;

Index element_count(const Shape& shape);
/// "16 x 48"
std::string describe(std::span<const Index> shape);

/// Throws Error unless the values start at 0 and never decrease.
void validate_offsets(std::string_view name, Offsets offsets);

}  // namespace seqparity
