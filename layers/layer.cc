#include "layers/layer.h"

#include "core/error.h"
#include "core/text.h"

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
const Spec& require_named(const std::vector<Spec>& specs, std::string_view what, std::string_view name) {
  if (const Spec* spec = find_named(specs, name)) return *spec;
  std::vector<std::string> known;
  known.reserve(specs.size());
  for (const Spec& spec : specs) known.push_back(spec.name);
  throw Error(unknown_name(what, name, known));
}

}  // namespace

Index Extent::value(const Sizes& sizes) const {
  Index result = 0;
  if (__builtin_mul_overflow(factor, sizes[symbol], &result) ||
      __builtin_mul_overflow(result, times != 0 ? sizes[times] : 1, &result) ||
      __builtin_add_overflow(result, (plus != 0 ? sizes[plus] : 0) + constant, &result)) {
    throw Error(text("the size ", formula(), " does not fit in 63 bits"));
  }
  return result;
}

std::string Extent::formula() const {
  std::string result = factor == 1 ? "" : text(factor);
  result += symbol;
  if (times != 0) result += {'*', times};
  if (plus != 0) result += {'+', plus};
  return constant == 0 ? result : text(result, "+", constant);
}

Layer Layer::with_gradients() && {
  const std::vector<TensorSpec> primal = tensors;
  for (const Role role : {Role::output, Role::input}) {
    for (TensorSpec spec : primal) {
      if (spec.role != role || !spec.has_gradient || spec.integer() ||
          spec.content == Content::intermediate) {
        continue;
      }
      // The identity that stands in for an absent input weight has no gradient.
      if (spec.content == Content::projection) spec.only_with = spec.name;
      spec.gradient_of = spec.name;
      spec.name = "grad_" + spec.name;
      spec.role = role == Role::output ? Role::upstream : Role::gradient;
      spec.optional = true;
      tensors.push_back(std::move(spec));
    }
  }
  return std::move(*this);
}

const TensorSpec* Layer::find_tensor(std::string_view tensor_name) const {
  return find_named(tensors, tensor_name);
}

const AttributeSpec* Layer::find_attribute(std::string_view attribute_name) const {
  return find_named(attributes, attribute_name);
}

const TensorSpec& Layer::tensor(std::string_view tensor_name) const {
  return require_named(tensors, "tensor", tensor_name);
}

const AttributeSpec& Layer::attribute(std::string_view attribute_name) const {
  return require_named(attributes, "attribute", attribute_name);
}

Attributes Layer::default_attributes() const {
  Attributes result;
  for (const AttributeSpec& spec : attributes) result.choose(spec.name, spec.fallback);
  return result;
}

std::string Layer::width_symbols() const {
  std::string symbols;
  for (const TensorSpec& spec : tensors) {
    if (spec.role != Role::input || spec.integer()) continue;
    if (!contains(symbols, spec.shape.back().symbol)) symbols += spec.shape.back().symbol;
  }
  return symbols;
}

Extent Layer::extent_of(const TensorSpec& spec, std::size_t axis, bool projected) const {
  const bool is_input = spec.name == "input" || spec.gradient_of == "input";
  return projected && is_input && axis == 1 ? Extent{'I'} : spec.shape[axis];
}

Shape Layer::shape_of(const TensorSpec& spec, const Sizes& sizes) const {
  Shape shape;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    shape.push_back(extent_of(spec, axis, sizes.known('I')).value(sizes));
  }
  return shape;
}

const std::vector<const Layer*>& all_layers() {
  static const std::vector<const Layer*> layers = {&gru_layer(),        &gated_recurrent_layer(),
                                                   &lstm_layer(),       &lstm_step_layer(),
                                                   &seq_concat_layer(), &outer_product_layer()};
  return layers;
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
