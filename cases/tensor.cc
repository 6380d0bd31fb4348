#include "cases/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"float32", "float64", "float16", "bfloat16", "int64"};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A 16-bit IEEE-style format.
struct Narrow {
  int fraction_bits;
  int bias;

  int all_ones() const { return 2 * bias + 1; }

  double decode(std::uint16_t bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    double size = fraction == 0 ? kInfinity : std::numeric_limits<double>::quiet_NaN();
    if (exponent != all_ones()) {
      const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
      size = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
    }
    return (bits & 0x8000) != 0 ? -size : size;
  }

  std::uint16_t encode(double value) const {
    const int infinity = all_ones() << fraction_bits;
    if (std::isnan(value)) return infinity | (1 << (fraction_bits - 1));
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    if (exponent > bias) return sign | infinity;
    // The leading bit, and a carry out of the rounding, add themselves to the exponent field.
    const auto significand =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | (((exponent + bias - 1) << fraction_bits) + significand);
  }
};

Narrow narrow(DType dtype) { return dtype == DType::float16 ? Narrow{10, 15} : Narrow{7, 127}; }

}  // namespace

std::string_view name_of(DType dtype) { return kNames.at(static_cast<std::size_t>(dtype)); }

DType parse_dtype(std::string_view name) {
  const std::vector<std::string> real(kNames.begin(), kNames.end() - 1);
  const auto found = std::find(real.begin(), real.end(), lower_case(name));
  if (found == real.end()) throw Error(unknown_name("dtype", name, real));
  return static_cast<DType>(found - real.begin());
}

Index size_of(DType dtype) {
  if (dtype == DType::float32) return 4;
  return dtype == DType::float64 || dtype == DType::int64 ? 8 : 2;
}

double round_to(DType dtype, double value) {
  if (dtype == DType::float32) return static_cast<float>(value);
  return size_of(dtype) == 8 ? value : narrow(dtype).decode(narrow(dtype).encode(value));
}

double load(DType dtype, const void* data, Index index) {
  switch (dtype) {
    case DType::float32:
      return static_cast<const float*>(data)[index];
    case DType::float64:
      return static_cast<const double*>(data)[index];
    case DType::int64:
      return static_cast<double>(static_cast<const Index*>(data)[index]);
    default:
      return narrow(dtype).decode(static_cast<const std::uint16_t*>(data)[index]);
  }
}

void store(DType dtype, void* data, Index index, double value) {
  switch (dtype) {
    case DType::float32:
      static_cast<float*>(data)[index] = static_cast<float>(value);
      break;
    case DType::float64:
      static_cast<double*>(data)[index] = value;
      break;
    case DType::int64:
      static_cast<Index*>(data)[index] = static_cast<Index>(value);
      break;
    default:
      static_cast<std::uint16_t*>(data)[index] = narrow(dtype).encode(value);
  }
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), bytes_(size_ * size_of(dtype)) {}

Tensor::Tensor(DType dtype, Shape shape, const std::vector<double>& values)
    : Tensor(dtype, std::move(shape)) {
  if (std::ssize(values) != size_) {
    throw Error(text(values.size(), " values do not fill the shape ", describe(shape_)));
  }
  for (Index i = 0; i < size_; ++i) set(i, values[i]);
}

Tensor Tensor::of_indices(const std::vector<Index>& values) {
  Tensor tensor(DType::int64, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.data<Index>());
  return tensor;
}

std::vector<double> Tensor::values() const {
  std::vector<double> result(size_);
  for (Index i = 0; i < size_; ++i) result[i] = get(i);
  return result;
}

Tensor Tensor::converted(DType dtype) const {
  return dtype == dtype_ ? *this : Tensor(dtype, shape_, values());
}

void Tensor::reshape(Shape shape) {
  if (element_count(shape) != size_) {
    throw Error(text("cannot reshape ", describe(shape_), " to ", describe(shape)));
  }
  shape_ = std::move(shape);
}

const Tensor* find(const Tensors& tensors, std::string_view name) {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

bool is_finite(const Tensor& tensor) {
  for (Index i = 0; i < tensor.size(); ++i) {
    if (!std::isfinite(tensor.get(i))) return false;
  }
  return true;
}

}  // namespace seqparity
