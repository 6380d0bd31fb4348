#include "core/shape.h"

#include "core/error.h"
#include "core/text.h"

namespace seqparity {

Index element_count(const Shape& shape) {
  Index count = 1;
  for (const Index extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > (Index{1} << 59)) {
      throw Error(text("a tensor cannot have the shape ", describe(shape)));
    }
  }
  return count;
}

std::string describe(std::span<const Index> shape) {
  std::vector<std::string> parts;
  for (const Index extent : shape) parts.push_back(text(extent));
  return parts.empty() ? "a scalar" : join(parts, " x ");
}

}  // namespace seqparity
