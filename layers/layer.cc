#include "layers/layer.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "layers/network.h"

namespace seqparity {
namespace {

template <class Spec>
const Spec* find_named(const std::vector<Spec>& specs, std::string_view name) {
  for (const Spec& spec : specs) {
    if (spec.name == name) return &spec;
  }
  return nullptr;
}

template <class Spec>
[[noreturn]] void refuse_name(const std::vector<Spec>& specs, std::string_view what, std::string_view name) {
  std::vector<std::string> known;
  known.reserve(specs.size());
  for (const Spec& spec : specs) known.push_back(spec.name);
  throw Error(unknown_name(what, name, known));
}

}  // namespace

bool Sizes::has(const TensorSpec& input) const {
  return (switched_on_ >> static_cast<int>(input.content) & 1) != 0;
}
void Sizes::note(const TensorSpec& input) {
  switched_on_ |= input.switches ? 1U << static_cast<int>(input.content) : 0;
}

Index Extent::value(const Sizes& sizes) const {
  Index result = factor;
  const auto overflows = [&](char size) { return __builtin_mul_overflow(result, sizes[size], &result); };
  if (std::any_of(outer.begin(), outer.end(), overflows) || overflows(symbol) ||
      __builtin_mul_overflow(result, times != 0 ? sizes[times] : 1, &result) ||
      __builtin_add_overflow(result, (plus != 0 ? sizes[plus] : 0) + constant, &result)) {
    throw Error(text("the size ", formula(), " does not fit in 63 bits"));
  }
  return result;
}

std::string Extent::formula() const {
  std::string result = factor == 1 ? "" : text(factor);
  for (const char size : outer) result += {size, '*'};
  result += symbol;
  if (times != 0) result += {'*', times};
  if (plus != 0) result += {'+', plus};
  return constant == 0 ? result : text(result, "+", constant);
}

Layer Layer::completed() && {
  for (AttributeSpec& spec : extra_attributes) spec.extra = true;
  for (const AttributeSpec& spec : attributes) {
    if (spec.kind != AttributeSpec::Kind::activation || spec.extra_choices.empty()) continue;
    // ONNX stores them as float32, so those that are drawn are exact in it.
    const auto add = [&](const char* suffix, std::vector<std::string> drawn) {
      extra_attributes.push_back(
          {spec.name + suffix, std::move(drawn), 0, AttributeSpec::Kind::number, {}, true, spec.name});
    };
    add("_alpha", {"none", "0.125", "0.25", "0.75"});
    add("_beta", {"none", "0.25", "0.375", "0.625"});
  }

  if (recurrent && !conventions.empty() && !hides_state()) {
    for (AttributeSpec& spec : network_attributes()) extra_attributes.push_back(std::move(spec));
  }
  for (TensorSpec& spec : tensors) spec.own = spec.name;
  add_gradients();
  return std::move(*this);
}

void Layer::add_gradients() {
  const std::vector<TensorSpec> primal = tensors;
  for (const Role role : {Role::output, Role::input}) {
    for (TensorSpec spec : primal) {
      if (spec.role != role || !spec.has_gradient || spec.integer() ||
          spec.content == Content::intermediate) {
        continue;
      }
      // The identity that stands in for an absent input weight or projection has no gradient.
      if (spec.content == Content::input_weight || spec.content == Content::projection || spec.switches)
        spec.only_with = spec.name;
      spec.gradient_of = spec.name;
      spec.name = "grad_" + spec.name;
      spec.own = "grad_" + spec.own;
      spec.role = role == Role::output ? Role::upstream : Role::gradient;
      spec.optional = true;
      tensors.push_back(std::move(spec));
    }
  }
}

const TensorSpec* Layer::find_tensor(std::string_view tensor_name) const {
  return find_named(tensors, tensor_name);
}

const AttributeSpec* Layer::find_attribute(std::string_view attribute_name) const {
  const AttributeSpec* spec = find_named(attributes, attribute_name);
  return spec != nullptr ? spec : find_named(extra_attributes, attribute_name);
}

const TensorSpec& Layer::tensor(std::string_view tensor_name) const {
  if (const TensorSpec* spec = find_tensor(tensor_name)) return *spec;
  refuse_name(tensors, "tensor", tensor_name);
}

const AttributeSpec& Layer::attribute(std::string_view attribute_name) const {
  if (const AttributeSpec* spec = find_attribute(attribute_name)) return *spec;
  refuse_name(all_attributes(), "attribute", attribute_name);
}

std::vector<AttributeSpec> Layer::all_attributes() const {
  std::vector<AttributeSpec> all = attributes;
  all.insert(all.end(), extra_attributes.begin(), extra_attributes.end());
  return all;
}

const LayerConvention* Layer::find_convention(Convention convention) const {
  for (const LayerConvention& each : conventions) {
    if (each.convention == convention) return &each;
  }
  return nullptr;
}

Attributes Layer::default_attributes() const {
  Attributes result;
  for (const AttributeSpec& spec : attributes) result.choose(spec.name, spec.fallback);
  result.last_layer = depth() - 1;
  result.bidirectional = sides() == 2;
  return result;
}

Sizes Layer::sizes_from(const Attributes& values) const {
  Sizes sizes;
  for (const AttributeSpec& spec : attributes) {
    if (spec.symbol != 0 && values.choice(spec.name) > 0) sizes[spec.symbol] = values.choice(spec.name);
  }
  return sizes;
}

const TensorSpec& Layer::ragged_input() const {
  return *std::find_if(tensors.begin(), tensors.end(),
                       [](const TensorSpec& spec) { return spec.rows == Rows::ragged; });
}

std::string Layer::width_symbols() const {
  std::string symbols;
  for (const TensorSpec& spec : tensors) {
    if (spec.role != Role::input || spec.integer() || spec.extra || spec.switches) continue;
    if (!contains(symbols, spec.shape.back().symbol)) symbols += spec.shape.back().symbol;
  }
  return symbols;
}

Shape Layer::shape_of(const TensorSpec& spec, const Sizes& sizes) const {
  Shape shape;
  for (const Extent& extent : spec.shape) shape.push_back(extent.in(sizes).value(sizes));
  return shape;
}

const Layer& layer_named(std::string_view name) {
  std::vector<std::string> known;
  for (const Layer* layer : all_layers()) {
    if (layer->name == lower_case(name)) return *layer;
    known.push_back(layer->name);
  }
  throw Error(unknown_name("layer", name, known));
}

}  // namespace seqparity
