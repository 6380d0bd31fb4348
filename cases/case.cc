#include "cases/case.h"

#include <algorithm>

#include "core/error.h"
#include "core/sequence_to_batch.h"
#include "core/text.h"
#include "layers/network.h"
#include "layers/validate.h"

namespace seqparity {
namespace {

[[noreturn]] void refuse(const Case& subject, const std::string& message) {
  throw Error(text(subject.layer->name, ": ", message));
}

/// The spec of a name that must be one of those a kernel returns, or else one of those it takes.
const TensorSpec& spec_of(const Case& subject, const std::string& name, bool returned) {
  std::vector<std::string> known;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.returned() == returned && spec.name == name) return spec;
    if (spec.returned() == returned) known.push_back(spec.name);
  }
  if (subject.layer->find_tensor(name) == nullptr) refuse(subject, unknown_name("tensor", name, known));
  refuse(subject,
         name + (returned ? " belongs in a case, not in a result" : " belongs in a result, not in a case"));
}

void check_type(const Case& subject, const TensorSpec& spec, const Tensor& tensor, bool any_real_type) {
  const DType needed = type_of(spec, subject.dtype);
  if (tensor.dtype() == needed || (any_real_type && !spec.integer() && tensor.dtype() != DType::int64))
    return;
  refuse(subject, text(spec.name, " is ", name_of(tensor.dtype()), ", but must be ", name_of(needed)));
}

/// Validates the case's own tensors together with `returned`.
Sizes validate_shapes(const Case& subject, const Tensors& returned) {
  std::vector<Argument> arguments;
  for (const Tensors* tensors : {&subject.tensors, &returned}) {
    const bool is_returned = tensors == &returned;
    for (const auto& [name, tensor] : *tensors) {
      check_type(subject, spec_of(subject, name, is_returned), tensor, is_returned);
      arguments.push_back({name, tensor.shape(), tensor.bytes().data()});
    }
  }
  return validate(*subject.layer, subject.attributes, arguments);
}

}  // namespace

bool Case::has_upstream() const {
  return std::any_of(layer->tensors.begin(), layer->tensors.end(), [&](const TensorSpec& spec) {
    return spec.role == Role::upstream && find(spec.name) != nullptr;
  });
}

bool Case::allows(const TensorSpec& spec) const {
  if (!spec.gradient_of.empty() && streaming()) return false;
  if (spec.only_with.empty()) return true;
  return layer->find_attribute(spec.only_with) != nullptr ? attributes.choice(spec.only_with) != 0
                                                          : find(spec.only_with) != nullptr;
}

std::vector<std::string> Case::default_wanted() const {
  const bool backward = has_upstream() && !inference;
  std::vector<std::string> names;
  for (const TensorSpec& spec : layer->tensors) {
    const bool output = spec.role == Role::output && spec.content != Content::intermediate;
    const bool gradient = spec.role == Role::gradient && backward && find(spec.gradient_of) != nullptr;
    if ((output || gradient) && allows(spec)) names.push_back(spec.name);
  }
  return names;
}

bool Case::wants_backward() const {
  const std::vector<std::string> names = wanted_names();
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return layer->tensor(name).role == Role::gradient; });
}

bool Case::has_bias_parts(Index column, int part) const {
  const Tensor* bias = bias_parts.size() > 0 ? find("bias" + layer->parts[part].suffix) : nullptr;
  if (bias == nullptr || bias_parts.size() != 2 * bias->size() * std::ssize(layer->parts)) return false;
  const Index at = part * bias->size() + column;
  return round_to(dtype, bias_parts.get(at) + bias_parts.get(bias_parts.size() / 2 + at)) ==
         bias->get(column);
}

bool Case::has_any(std::string_view own) const {
  return std::any_of(layer->parts.begin(), layer->parts.end(),
                     [&](const Part& part) { return find(text(own, part.suffix)) != nullptr; });
}

Case part_of(const Case& network, int part) {
  Case single(network.layer->cell(), network.dtype);
  single.attributes = attributes_of(network.layer->parts[part], network.attributes);
  single.accumulate = network.accumulate;
  for (const auto member : {&Case::tensors, &Case::initial}) {
    for (const auto& [name, tensor] : network.*member) {
      const TensorSpec& spec = network.layer->tensor(name);
      if (spec.integer() || (is_per_part(spec) && spec.part == part)) (single.*member)[spec.own] = tensor;
    }
  }
  const Index count = single.find("bias") != nullptr ? single.find("bias")->size() : 0;
  const Index all = count * std::ssize(network.layer->parts);
  if (count == 0 || network.bias_parts.size() != 2 * all) return single;
  single.bias_parts = Tensor(network.dtype, {2, count});
  for (Index at = 0; at < 2 * count; ++at)
    single.bias_parts.set(at, network.bias_parts.get(at / count * all + part * count + at % count));
  return single;
}

DType type_of(const TensorSpec& spec, DType dtype) {
  if (spec.integer()) return DType::int64;
  return spec.wide && size_of(dtype) == 2 ? DType::float32 : dtype;
}

Case converted(Case subject, DType dtype) {
  subject.dtype = dtype;
  for (Tensors* tensors : {&subject.tensors, &subject.initial}) {
    for (auto& [name, tensor] : *tensors)
      tensor = tensor.converted(type_of(subject.layer->tensor(name), dtype));
  }
  return subject;
}

Sizes validate(const Case& subject) {
  if (subject.layer == nullptr) throw Error("the case names no layer");
  if (subject.dtype == DType::int64) refuse(subject, "a case must have a real type, not int64");
  const Sizes sizes = validate_shapes(subject, subject.initial);
  for (const std::string& name : subject.wanted) {
    const TensorSpec& spec = spec_of(subject, name, true);
    if (spec.role == Role::gradient && (subject.inference || subject.streaming())) {
      refuse(subject, text(name, " is wanted, but ", subject.inference ? "inference" : "a stream",
                           " has no backward"));
    }
    if (!subject.allows(spec)) refuse(subject, text(name, " is wanted, but needs ", spec.only_with));
  }
  for (const auto& [name, tensor] : subject.initial) {
    const TensorSpec& spec = subject.layer->tensor(name);
    if (!subject.accumulate || spec.role != Role::gradient) {
      refuse(subject, text("initial.", name,
                           " is given, but only gradients have first contents, with accumulate=true"));
    }
    check_type(subject, spec, tensor, false);
  }
  if (subject.threads < 1) refuse(subject, text("threads must be at least 1, but is ", subject.threads));
  return sizes;
}

bool is_valid(const Case& subject) {
  try {
    validate(subject);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void validate(const Case& subject, const Result& result) { validate_shapes(subject, result); }

std::vector<Index> offsets_of(const Case& subject, const TensorSpec& spec) {
  // Offsets that the layer returns are the sum of those that it takes.
  const bool summed = subject.find(spec.offsets) == nullptr;
  std::vector<Index> offsets;
  for (const auto& [name, tensor] : subject.tensors) {
    if (summed ? tensor.dtype() != DType::int64 : name != spec.offsets) continue;
    offsets.resize(tensor.size());
    for (Index i = 0; i < tensor.size(); ++i) offsets[i] += tensor.indices()[i];
  }
  if (subject.streaming()) return {0, offsets.back()};
  return offsets;
}

double state_elements(const Case& subject) {
  const Layer& layer = *subject.layer;
  const Sizes sizes = validate(subject);
  const auto state = std::find_if(layer.tensors.begin(), layer.tensors.end(),
                                  [](const TensorSpec& spec) { return spec.content == Content::state; });
  return static_cast<double>(sizes['T']) * static_cast<double>(layer.shape_of(*state, sizes).back());
}

Index sequence_count(const Case& subject) {
  if (subject.streaming()) return 1;
  const TensorSpec& first = subject.layer->tensors.front();
  const Tensor& tensor = subject.tensors.at(first.name);
  return first.integer() ? tensor.size() - 1 : tensor.rows();
}

std::vector<RowPlace> row_places(const Case& subject, const TensorSpec& spec) {
  if (spec.rows == Rows::shared) {
    return std::vector<RowPlace>(
        spec.shape.size() == 1 ? 1 : subject.layer->shape_of(spec, validate(subject)).front());
  }
  std::vector<RowPlace> places;
  if (spec.rows == Rows::sequence) {
    for (Index s = 0, count = sequence_count(subject); s < count; ++s) places.push_back({s, -1});
    return places;
  }
  const std::vector<Index> offsets = offsets_of(subject, spec);
  const bool reverse = subject.attributes.reverse;
  for (Index s = 0; s + 1 < std::ssize(offsets); ++s) {
    const Index length = offsets[s + 1] - offsets[s];
    for (Index i = 0; i < length; ++i) places.push_back({s, reverse ? length - 1 - i : i});
  }
  if (spec.rows == Rows::ragged) return places;
  std::vector<RowPlace> by_batch;
  for (const Index row : sequence_to_batch(offsets, reverse).batch_rows) by_batch.push_back(places[row]);
  return by_batch;
}

bool has_same_parameters(const Case& a, const Case& b) {
  return a.layer == b.layer &&
         std::all_of(a.layer->tensors.begin(), a.layer->tensors.end(), [&](const TensorSpec& spec) {
           const Tensor *x = a.find(spec.name), *y = b.find(spec.name);
           return !a.layer->is_parameter(spec) || (x != nullptr && y != nullptr ? *x == *y : x == y);
         });
}

}  // namespace seqparity
