#include "formats/saved_forms.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

bool is_bare_empty(const Tensor& tensor) { return tensor.shape() == Shape{0}; }

void flatten_vector(Tensor& tensor) {
  if (tensor.shape().size() == 2 && (tensor.rows() == 1 || tensor.columns() == 1))
    tensor.reshape({tensor.size()});
}

void make_integer(std::string_view name, Tensor& tensor) {
  if (tensor.dtype() == DType::int64) return;
  for (Index i = 0; i < tensor.size(); ++i) {
    const double value = tensor.get(i);
    if (!(std::abs(value) < 0x1p53) || value != std::floor(value)) {
      throw Error(text(name, " must hold whole numbers below 2^53, but ", name, "[", i, "] is ", value));
    }
  }
  tensor = tensor.converted(DType::int64);
}

/// Takes `name` out of the tensors, if it is there. It is an error to have what it stands for as well.
std::optional<Tensor> take_alias(Tensors& tensors, const std::string& name,
                                 const std::vector<std::string>& meant) {
  auto node = tensors.extract(name);
  if (node.empty()) return std::nullopt;
  for (const std::string& other : meant) {
    if (tensors.contains(other)) throw Error(text("give either ", name, " or ", other, ", but not both"));
  }
  return std::move(node.mapped());
}

void offsets_from_lengths(const std::string& offsets_name, Tensors& tensors) {
  const std::string name = offsets_name.substr(0, offsets_name.rfind("offsets")) + "lengths";
  std::optional<Tensor> lengths = take_alias(tensors, name, {offsets_name});
  if (!lengths) return;
  flatten_vector(*lengths);
  if (lengths->shape().size() != 1) {
    throw Error(text(name, " must be a vector, but its shape is ", describe(lengths->shape())));
  }
  make_integer(name, *lengths);
  std::vector<Index> offsets = {0};
  for (const Index length : lengths->indices()) {
    Index end = 0;
    if (length < 0 || __builtin_add_overflow(offsets.back(), length, &end)) {
      throw Error(text(name, " must count rows, but ", name, "[", offsets.size() - 1, "] is ", length));
    }
    offsets.push_back(end);
  }
  tensors[offsets_name] = Tensor::of_indices(offsets);
}

/// The nearest D to one with 3*D*D elements.
Index flat_weight_width(const Tensor& weight) {
  return std::llround(std::sqrt(static_cast<double>(weight.size()) / 3));
}

/// Paddle declares its flat weight as [D, 3D], though the memory is not such a matrix.
void flatten_weight(std::string_view name, Tensor& weight) {
  flatten_vector(weight);
  const Index width = flat_weight_width(weight);
  if (width == 0 ||
      (weight.shape() != Shape{3 * width * width} && weight.shape() != Shape{width, 3 * width})) {
    throw Error(text(name, " must have 3*D*D values, flat or as D x 3D, but its shape is ",
                     describe(weight.shape())));
  }
  weight.reshape({weight.size()});
}

void split_flat_weight(const std::string& prefix, Tensors& tensors) {
  const std::vector<std::string> names = {prefix + "gate_weight", prefix + "state_weight"};
  std::optional<Tensor> flat = take_alias(tensors, prefix + "weight", names);
  if (!flat) return;
  flatten_weight(prefix + "weight", *flat);
  const Index width = flat_weight_width(*flat);
  Tensor gate(flat->dtype(), {width, 2 * width});
  Tensor state(flat->dtype(), {width, width});
  std::memcpy(gate.bytes().data(), flat->bytes().data(), gate.bytes().size());
  std::memcpy(state.bytes().data(), flat->bytes().data() + gate.bytes().size(), state.bytes().size());
  tensors[names[0]] = std::move(gate);
  tensors[names[1]] = std::move(state);
}

/// The value of the last digit of the shortest decimal that gives `value`.
double last_digit_of(double value) {
  std::array<char, 32> buffer{};
  char* end = std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific).ptr;
  const char* mark = std::find(buffer.data(), end, 'e');
  const auto decimals = std::max<Index>(mark - buffer.data() - 2, 0);
  return std::pow(10.0, static_cast<double>(std::strtol(mark + 1, nullptr, 10) - decimals));
}

}  // namespace

void normalize_forms(const Layer& layer, Tensors& tensors) {
  for (const std::string prefix : {"", "grad_"}) {
    if (layer.find_tensor(prefix + "gate_weight") != nullptr) split_flat_weight(prefix, tensors);
  }
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.integer()) offsets_from_lengths(spec.name, tensors);
    const auto found = tensors.find(spec.name);
    if (found == tensors.end() || spec.shape.size() != 1) continue;
    spec.content == Content::weight ? flatten_weight(spec.name, found->second)
                                    : flatten_vector(found->second);
    if (spec.integer()) make_integer(spec.name, found->second);
  }
}

Sizes implied_widths(const Layer& layer, const Attributes& attributes, const Tensors& tensors) {
  Sizes sizes = layer.sizes_from(attributes);
  for (const TensorSpec& spec : layer.tensors) {
    const Tensor* tensor = find(tensors, spec.name);
    if (spec.role != Role::input || spec.integer() || tensor == nullptr || is_bare_empty(*tensor)) continue;
    if (spec.content == Content::input_weight && spec.part == 0) sizes['I'] = tensor->rows();
    const Extent columns = spec.shape.back();
    if (sizes.known(columns.symbol)) continue;
    Index width = tensor->columns() / columns.factor;
    for (const char outer : columns.outer) width /= sizes[outer] = std::max<Index>(sizes[outer], 1);
    sizes[columns.symbol] = columns.times != 0 ? flat_weight_width(*tensor) : width;
  }
  for (const char symbol : layer.width_symbols()) sizes[symbol] = std::max<Index>(sizes[symbol], 1);
  return sizes;
}

void widen_empty_matrices(const Layer& layer, const Sizes& sizes, Tensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    const TensorSpec* spec = layer.find_tensor(name);
    if (spec == nullptr || spec->shape.size() != 2 || !is_bare_empty(tensor)) continue;
    tensor.reshape({0, spec->shape[1].in(sizes).value(sizes)});
  }
}

std::optional<Tensor> converted_exactly(const Tensor& tensor, DType dtype) {
  Tensor result(dtype, tensor.shape());
  for (Index i = 0; i < tensor.size(); ++i) {
    const double value = tensor.get(i);
    result.set(i, value);
    if (result.get(i) != value && !std::isnan(value)) return std::nullopt;
  }
  return result;
}

bool printed_from(const Tensor& decimals, DType dtype) {
  for (Index i = 0; i < decimals.size(); ++i) {
    const double value = decimals.get(i);
    const double nearest = round_to(dtype, value);
    if (!std::isfinite(value) || nearest == value) continue;
    if (std::abs(nearest - value) >= last_digit_of(value)) return false;
  }
  return true;
}

}  // namespace seqparity
