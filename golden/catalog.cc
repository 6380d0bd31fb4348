#include "golden/catalog.h"

#include <random>

#include "core/text.h"
#include "fuzz/classes.h"
#include "golden/manifest.h"
#include "layers/network.h"

namespace seqparity::golden {
namespace {

struct Variant {
  std::string name;
  std::map<std::string, std::string> attributes;
  bool optional_inputs = true;
  std::string special_input;  ///< An input weight or a stream's state, which the other variants lack.
  Index width = 4;
  /// Only what most libraries have: sequences of one length, no peepholes, and no cell but the last.
  bool common = false;
  bool extra = false;
};

std::vector<Variant> variants_of(const Layer& layer) {
  std::vector<Variant> variants = {{"default"}};
  // Every combination of the two-valued attributes, and each value of the others alone.
  for (const AttributeSpec& spec : layer.attributes) {
    if (spec.choices.size() != 2) continue;
    for (Variant variant : std::vector(variants)) {
      const std::string label = spec.choices[1] == "true" ? spec.name : spec.name + "_" + spec.choices[1];
      variant.name = variant.attributes.empty() ? label : variant.name + "+" + label;
      variant.attributes[spec.name] = spec.choices[1];
      variants.push_back(variant);
    }
  }
  for (const AttributeSpec& spec : layer.attributes) {
    for (const std::string& choice : spec.choices) {
      if (spec.choices.size() == 2 || choice == spec.default_value()) continue;
      variants.push_back({.name = spec.name + "_" + choice,
                          .attributes = {{spec.name, choice}},
                          .width = choice == "sequence_softmax" ? 1 : 4});
    }
  }
  // A wrong way of grouping heads only shows among several groups.
  for (Variant& variant : variants) {
    for (const AttributeSpec& spec : layer.attributes) {
      if (spec.symbol != 0 && spec.symbol == layer.heads) variant.attributes.emplace(spec.name, "2");
    }
  }
  for (const auto& [family, members] : fuzz::extra_families(layer, Limits::everything(layer))) {
    if (layer.find_tensor(family) != nullptr) {
      variants.push_back({.name = "with_" + family, .special_input = family, .extra = true});
      continue;
    }
    const AttributeSpec& spec = layer.attribute(family);
    for (const std::string& member : spec.extra ? std::vector{members[members.size() / 2]} : members) {
      Variant& variant =
          variants.emplace_back(Variant{spec.extra ? family : text(family, "_", member), {{family, member}}});
      variant.extra = true;
      Attributes attributes;
      spec.set(attributes, member);
      for (const AttributeSpec& parameter : layer.extra_attributes) {
        if (parameter.parameter_of == family && parameter.value_in(attributes) != parameter.default_value())
          variant.attributes[parameter.name] = parameter.choices[2];
      }
    }
  }
  if (layer.find_attribute("num_layers") != nullptr) {
    variants.push_back({.name = "3_layers", .attributes = {{"num_layers", "3"}}, .extra = true});
    variants.push_back({.name = "bidirectional", .attributes = {{"bidirectional", "true"}}, .extra = true});
    Variant& both =
        variants.emplace_back(Variant{.name = "2_layers+bidirectional+as_in_libraries",
                                      .attributes = {{"num_layers", "2"}, {"bidirectional", "true"}},
                                      .common = true,
                                      .extra = true});
    for (const std::string& flag : layer.find_convention(Convention::pytorch)->flags)
      both.attributes[flag] = "true";
  }
  bool has_optional = false;
  for (const TensorSpec& spec : layer.tensors) {
    has_optional = has_optional || (spec.role == Role::input && spec.optional);
    if (spec.name == layer.stream_state ||
        (spec.role == Role::input && spec.content == Content::input_weight)) {
      variants.push_back({.name = "with_" + spec.name, .special_input = spec.name});
    }
  }
  if (has_optional) variants.push_back({.name = "no_optional_inputs", .optional_inputs = false});
  variants.push_back({.name = "width_1", .width = 1});
  variants.push_back({.name = "width_17", .width = 17});
  // One for each distinct set of defaults among the libraries, named after what it adds to the first.
  for (const LayerConvention& library : layer.conventions) {
    Variant variant{.name = "as_in_libraries", .common = true};
    for (const std::string& flag : library.flags) {
      variant.attributes[flag] = "true";
      if (!contains(layer.conventions.front().flags, flag)) variant.name += "+" + flag;
    }
    variants.push_back(variant);
  }
  return variants;
}

class Builder {
 public:
  Builder(const Layer& layer, DType dtype, const Variant& variant, const std::string& name)
      : variant_(variant), case_(layer, dtype) {
    std::seed_seq seed(name.begin(), name.end());
    random_.seed(seed);
  }

  Case build() && {
    for (const auto& [name, value] : variant_.attributes)
      case_.layer->attribute(name).set(case_.attributes, value);
    const Layer& layer = *(case_.layer = &network_of(*case_.layer, case_.attributes));
    sizes_ = layer.sizes_from(case_.attributes);
    sizes_['N'] = sizes_['B'] = 5;
    sizes_['D'] = sizes_['K'] = variant_.width;
    sizes_['M'] = sizes_['V'] = 3;
    if (variant_.special_input == "input_weight" || layer.is_network()) sizes_['I'] = 5;
    if (variant_.extra && !variant_.special_input.empty()) sizes_['P'] = 3;
    for (const TensorSpec& spec : layer.tensors) {
      if (spec.returned() || !case_.allows(spec)) continue;
      if (variant_.common && (spec.content == Content::peephole || spec.gradient_of == "cell")) continue;
      const bool special =
          spec.name == layer.stream_state || spec.content == Content::input_weight || spec.extra;
      if (spec.role == Role::input && spec.optional &&
          (special ? spec.name != variant_.special_input : !variant_.optional_inputs))
        continue;
      spec.integer() ? add_offsets(spec) : add_values(spec);
    }
    for (const TensorSpec& spec : layer.tensors) {
      const bool asked = spec.role == Role::output ||
                         (spec.role == Role::gradient && case_.find(spec.gradient_of) != nullptr);
      if (asked && case_.allows(spec)) case_.wanted.push_back(spec.name);
    }
    return std::move(case_);
  }

 private:
  /// With an empty sequence, a tie, and a sort that is not its own inverse.
  void add_offsets(const TensorSpec& spec) {
    if (variant_.common) {
      case_.tensors[spec.name] = Tensor::of_indices({0, 2, 4, 6, 8, 10});
      return;
    }
    const bool second = !case_.tensors.empty();
    case_.tensors[spec.name] = Tensor::of_indices(second ? std::vector<Index>{0, 1, 3, 3, 6, 7}
                                                         : std::vector<Index>{0, 2, 2, 6, 7, 9});
  }

  /// The engine's output is fixed by the C++ standard; its distributions' is not.
  double uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(random_() >> 11) * 0x1p-53);
  }

  double value_for(const TensorSpec& spec) {
    const Activation activation = case_.attributes.activation;
    if (spec.role == Role::upstream) return uniform(-1, 1);
    if (spec.content == Content::weight) return uniform(-1, 1) * (variant_.width > 4 ? 0.15 : 0.5);
    if (spec.content == Content::log_decay) return uniform(-0.5, 0);
    if (spec.content == Content::rate) return uniform(0, 1);
    if (spec.content != Content::data) return uniform(-0.5, 0.5);
    if (activation == Activation::log || activation == Activation::sqrt ||
        activation == Activation::reciprocal)
      return uniform(1, 4);
    if (activation == Activation::brelu) return uniform(-12, 36);
    // Closed gates would leave whole rows zero.
    if (case_.attributes.gate_activation == Activation::relu) return uniform(-0.2, 0.9);
    if (case_.attributes.gate_activation == Activation::thresholded_relu) return uniform(0.2, 1);
    return case_.attributes.gate_activation == Activation::sigmoid ? uniform(-2, 2) : uniform(-0.7, 0.7);
  }

  void add_values(const TensorSpec& spec) {
    if (spec.role == Role::input && spec.rows == Rows::ragged)
      sizes_[spec.shape[0].symbol] = case_.find(spec.offsets)->indices()[sizes_['N']];
    Tensor tensor(case_.dtype, case_.layer->shape_of(spec, sizes_));
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, value_for(spec));
    case_.tensors[spec.name] = std::move(tensor);
  }

  const Variant& variant_;
  Case case_;
  Sizes sizes_;
  std::mt19937_64 random_;
};

}  // namespace

std::map<std::string, Case> catalog() {
  std::map<std::string, Case> cases;
  for (const Layer* layer : all_layers()) {
    for (const Variant& variant : variants_of(*layer)) {
      for (const DType dtype : {DType::float32, DType::float64}) {
        const std::string name = text(variant.extra || layer->hides_state() ? kExtraFolder : "", layer->name,
                                      "-", name_of(dtype), "-", variant.name, ".safetensors");
        cases[name] = Builder(*layer, dtype, variant, name).build();
      }
    }
  }
  return cases;
}

}  // namespace seqparity::golden
