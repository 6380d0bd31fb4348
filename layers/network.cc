#include "layers/network.h"

#include <map>
#include <mutex>
#include <tuple>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

void check_directions(const Attributes& attributes, const Sizes& /*sizes*/, bool /*streaming*/) {
  if (attributes.bidirectional && attributes.reverse)
    throw Error("a bidirectional network runs both ways already: drop reverse");
}

/// As wide as all the directions of a layer's rows together.
Extent all_sides(const Layer& cell, int sides) {
  Extent extent = cell.tensor("hidden").shape.back();
  extent.factor = extent.instead_factor = sides;
  return extent;
}

void add_tensors(Layer& network, Role role) {
  for (int index = 0; index < std::ssize(network.parts); ++index) {
    const Part& part = network.parts[index];
    for (TensorSpec spec : network.cell().tensors) {
      const bool is_inner = role == Role::output && spec.name != "hidden";
      if (spec.role != role || (!is_per_part(spec) && (index > 0 || is_inner))) continue;
      if (spec.name == "hidden") spec.shape.back() = all_sides(network.cell(), network.sides());
      if (spec.content == Content::input_weight) {
        spec.optional = false;
        if (part.layer > 0) spec.shape.front() = all_sides(network.cell(), network.sides());
      }
      if (spec.extra && index > 0) spec.only_with = spec.name;
      spec.name += part.suffix;
      spec.part = index;
      network.tensors.push_back(std::move(spec));
    }
  }
}

Layer stack_of(const Layer& cell, int depth, int sides) {
  Layer network = cell;
  network.stacked = &cell;
  network.check = check_directions;
  network.parts.clear();
  for (int layer = 0; layer < depth; ++layer) {
    for (int side = 0; side < sides; ++side)
      network.parts.push_back(
          {layer, side, text(layer > 0 ? text("_l", layer) : "", side > 0 ? "_reverse" : "")});
  }
  network.tensors.clear();
  add_tensors(network, Role::input);
  add_tensors(network, Role::output);
  network.add_gradients();
  return network;
}

}  // namespace

std::vector<AttributeSpec> network_attributes() {
  std::vector<AttributeSpec> specs = {{"num_layers"},
                                      AttributeSpec::flag("bidirectional"),
                                      {"dropout", {"none", "0.25", "0.5"}, 0, AttributeSpec::Kind::number}};
  for (int depth = 1; depth <= kMostLayers; ++depth) specs.front().choices.push_back(text(depth));
  for (AttributeSpec& spec : specs) spec.extra = spec.of_network = true;
  return specs;
}

const Layer& network_of(const Layer& layer, const Attributes& attributes) {
  const Layer& cell = layer.cell();
  if (attributes.last_layer == 0 && !attributes.bidirectional) return cell;
  static std::mutex mutex;
  static std::map<std::tuple<const Layer*, int, int>, Layer> networks;
  const std::lock_guard lock(mutex);
  const int depth = attributes.last_layer + 1;
  const int sides = attributes.bidirectional ? 2 : 1;
  const auto [entry, is_new] = networks.try_emplace({&cell, depth, sides});
  if (is_new) entry->second = stack_of(cell, depth, sides);
  return entry->second;
}

Attributes attributes_of(const Part& part, Attributes network) {
  network.reverse = network.reverse || part.side > 0;
  network.last_layer = 0;
  network.bidirectional = false;
  network.dropout.reset();
  return network;
}

Sizes sizes_of(const Part& part, const Layer& network, Sizes sizes) {
  if (part.layer > 0) sizes['I'] = network.shape_of(network.tensor("hidden"), sizes).back();
  return sizes;
}

bool is_per_part(const TensorSpec& spec) {
  return !spec.integer() && (spec.rows == Rows::shared || spec.rows == Rows::sequence);
}

std::string without_part(std::string_view name) {
  constexpr std::string_view kReverse = "_reverse";
  if (name.ends_with(kReverse)) name.remove_suffix(kReverse.size());
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return std::string(stem != name && stem.ends_with("_l") ? stem.substr(0, stem.size() - 2) : name);
}

std::string describe(const Part& part, const Layer& network) {
  return text("layer ", part.layer, network.sides() == 1 ? "" : part.side > 0 ? ", reverse" : ", forward");
}

}  // namespace seqparity
