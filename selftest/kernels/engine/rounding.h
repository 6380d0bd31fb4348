#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "cases/tensor.h"

// Rounding on the bits of a float. The eager kernels round every operation, for which round_to() is too slow.

namespace seqparity::selftest {

inline float truncated(float value, int dropped_bits) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) >> dropped_bits << dropped_bits);
}

/// Ties go to even. The value must not be NaN.
inline float nearest(float value, int dropped_bits) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t half = (1U << (dropped_bits - 1)) - 1 + ((bits >> dropped_bits) & 1);
  return truncated(std::bit_cast<float>(bits + half), dropped_bits);
}

/// To float16 or bfloat16.
inline float narrowed(DType dtype, float value) {
  if (std::isnan(value)) return value;
  if (dtype == DType::bfloat16) return nearest(value, 16);
  const float size = std::abs(value);
  if (size >= 65520) return std::copysign(std::numeric_limits<float>::infinity(), value);
  // Floats near 0.5 have the spacing of float16's subnormals.
  return size < 0x1p-14F ? std::copysign((size + 0.5F) - 0.5F, value) : nearest(value, 13);
}

inline bool is_narrow(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// Does nothing unless `dtype` is narrow.
template <class T>
void round_row(DType dtype, T* row, Index width) {
  if (!is_narrow(dtype)) return;
  for (Index j = 0; j < width; ++j) row[j] = narrowed(dtype, static_cast<float>(row[j]));
}

template <class T>
void truncate_to_tf32(T* row, Index width) {
  for (Index j = 0; j < width; ++j) row[j] = truncated(static_cast<float>(row[j]), 13);
}

}  // namespace seqparity::selftest
