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

void validate_offsets(std::string_view name, Offsets offsets) {
  if (offsets.size() < 1) throw Error(text(name, " is empty, but needs at least the leading 0"));
  if (offsets.data() == nullptr) {
    throw Error(text(name, " has a null pointer, but its shape is ", offsets.size()));
  }
  if (offsets[0] != 0) throw Error(text(name, " must start at 0, but starts at ", offsets[0]));
  for (Index i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1]) {
      throw Error(text(name, " must not decrease, but ", name, "[", i, "] is ", offsets[i], " after ",
                       offsets[i - 1]));
    }
  }
}

}  // namespace seqparity
