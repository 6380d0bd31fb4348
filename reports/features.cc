#include "reports/features.h"

#include <functional>

#include "core/text.h"

namespace seqparity {
namespace {

struct Feature {
  std::string name;
  bool allowed;
  std::function<bool(const Case&)> holds;
};

/// Holds of a case that the one limit which `narrow` sets would rule out.
std::function<bool(const Case&)> ruled_out_by(bool Limits::* narrow) {
  Limits limits;
  limits.*narrow = false;
  return [limits](const Case& subject) { return limits.exclusion_of(subject).has_value(); };
}

std::vector<Feature> all_features(const Layer& layer, const Limits& limits) {
  std::vector<Feature> all;
  for (const AttributeSpec& spec : layer.attributes) {
    const std::vector<std::string> taken = limits.values_of(spec);
    for (const std::vector<std::string>* choices : {&spec.choices, &spec.extra_choices}) {
      for (const std::string& choice : *choices) {
        all.push_back({text(spec.name, "=", choice), contains(taken, choice),
                       [&spec, &choice](const Case& c) { return spec.value_in(c.attributes) == choice; }});
      }
    }
  }
  for (const AttributeSpec& spec : layer.extra_attributes) {
    // A kernel that names one value may name its activation's default.
    all.push_back({spec.name,
                   limits.values_of(spec).size() > 1 ||
                       (spec.of_network && limits.values_of(spec).back() != spec.default_value()),
                   [&spec](const Case& c) { return !spec.is_default_in(c.attributes); }});
  }
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role != Role::input || !spec.optional) continue;
    all.push_back({spec.name, limits.takes(spec) && limits.takes(spec.only_with, "true"),
                   [&spec](const Case& c) { return c.find(spec.name) != nullptr; }});
  }
  if (layer.tensors.front().integer()) {
    const bool ragged = limits.unequal_lengths && limits.max_sequences != 1;
    all.push_back(
        {"unequal lengths", ragged && limits.max_steps != 1, ruled_out_by(&Limits::unequal_lengths)});
    all.push_back(
        {"an empty sequence", ragged && limits.empty_sequences, ruled_out_by(&Limits::empty_sequences)});
  }
  if (const std::string symbols = layer.width_symbols(); symbols.size() > 1) {
    all.push_back({"unequal widths",
                   limits.widths.size() != 1 && limits.max_width != 1 && !limits.equal_widths,
                   [symbols](const Case& c) {
                     const Sizes sizes = validate(c);
                     return sizes[symbols.front()] != sizes[symbols.back()];
                   }});
  }
  return all;
}

}  // namespace

std::vector<std::string> features_within(const Layer& layer, const Limits& limits) {
  std::vector<std::string> names;
  for (const Feature& feature : all_features(layer, limits)) {
    if (feature.allowed) names.push_back(feature.name);
  }
  return names;
}

std::vector<std::string> features_of(const Case& subject) {
  std::vector<std::string> names;
  for (const Feature& feature : all_features(subject.layer->cell(), {})) {
    if (feature.holds(subject)) names.push_back(feature.name);
  }
  return names;
}

}  // namespace seqparity
