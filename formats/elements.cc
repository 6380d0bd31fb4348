#include "formats/elements.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {

static_assert(std::endian::native == std::endian::little, "Tensors are copied to and from files as they are");

Index stored_size(const ElementType& type, const Shape& shape) {
  constexpr std::size_t kMostAxes = 32;
  if (shape.size() > kMostAxes)
    throw Error(text("expected a vector or a matrix, but found ", shape.size(), " axes"));
  // An empty tensor may not hide an absurd width behind its 0.
  Shape without_zeros = shape;
  std::erase(without_zeros, 0);
  element_count(without_zeros);
  return element_count(shape) * type.size;
}

Tensor decode_elements(const ElementType& type, const Shape& shape, std::string_view bytes) {
  Tensor tensor(type.dtype, shape);
  if (bytes.empty()) return tensor;
  std::byte* to = tensor.bytes().data();
  const Index width = size_of(type.dtype);
  if (type.size == width && !type.big_endian) {
    std::memcpy(to, bytes.data(), bytes.size());
    return tensor;
  }
  for (std::size_t from = 0; from < bytes.size(); from += type.size, to += width) {
    std::memcpy(to, &bytes[from], type.size);
    if (type.big_endian) std::reverse(to, to + type.size);
    if (type.is_signed && to[type.size - 1] >= std::byte{0x80}) {
      std::fill(to + type.size, to + width, std::byte{0xff});
    }
  }
  return tensor;
}

}  // namespace seqparity
