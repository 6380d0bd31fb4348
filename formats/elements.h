#pragma once

#include <string_view>

#include "cases/tensor.h"

namespace seqparity {

/// How a binary file stores each element.
struct ElementType {
  DType dtype = DType::float32;  ///< What it becomes: int64 for every integer.
  Index size = 4;
  bool is_signed = true;
  bool big_endian = false;
};

/// Throws Error if the shape has too many axes or elements to be real.
Index stored_size(const ElementType& type, const Shape& shape);

/// `bytes` must have stored_size() bytes, at any alignment.
Tensor decode_elements(const ElementType& type, const Shape& shape, std::string_view bytes);

}  // namespace seqparity
