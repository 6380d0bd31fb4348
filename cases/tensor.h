#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.h"

namespace seqparity {

enum class DType { float32, float64, float16, bfloat16, int64 };

std::string_view name_of(DType dtype);
/// One of the four real types, in any letter case. Throws Error otherwise.
DType parse_dtype(std::string_view name);
Index size_of(DType dtype);

/// The nearest value of a real type, ties to even, with subnormals and overflow to infinity.
double round_to(DType dtype, double value);
/// Element `index` of an array of `dtype`. Storing rounds once.
double load(DType dtype, const void* data, Index index);
void store(DType dtype, void* data, Index index, double value);

/// An array that owns its elements, row-major.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros. Throws Error if the size does not fit in 63 bits.
  Tensor(DType dtype, Shape shape);
  Tensor(DType dtype, Shape shape, const std::vector<double>& values);
  static Tensor of_indices(const std::vector<Index>& values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return size_; }
  /// A vector counts as one row.
  Index rows() const { return shape_.size() < 2 ? 1 : shape_.front(); }
  Index columns() const { return shape_.empty() ? 1 : shape_.back(); }

  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// T must be the type that dtype() names.
  template <class T>
  T* data() {
    return reinterpret_cast<T*>(bytes_.data());
  }
  template <class T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes_.data());
  }
  /// For int64 tensors.
  Offsets indices() const { return {data<Index>(), size_}; }

  double get(Index i) const { return load(dtype_, bytes_.data(), i); }
  void set(Index i, double value) { store(dtype_, bytes_.data(), i, value); }
  std::vector<double> values() const;

  Tensor converted(DType dtype) const;
  /// The element count must stay the same.
  void reshape(Shape shape);

  /// The same type, shape and bits.
  bool operator==(const Tensor&) const = default;

 private:
  DType dtype_ = DType::float32;
  Shape shape_{0};
  Index size_ = 0;
  std::vector<std::byte> bytes_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// Null if there is none of that name.
const Tensor* find(const Tensors& tensors, std::string_view name);

bool is_finite(const Tensor& tensor);

}  // namespace seqparity
