#pragma once

#include "fuzz/generate.h"

namespace seqparity {

/// A case with every optional tensor but an input weight or a stream's state, and with the default
/// attributes, unless `classes` says otherwise.
inline Case drawn(const Layer& layer, DType dtype, std::map<std::string, std::string> classes = {},
                  fuzz::Lengths lengths = {3, 5, 0, 4, 2}, std::uint64_t seed = 1) {
  classes.insert({{"width", "5"}, {"upstream", "all"}, {"wanted", "everything"}, {"accumulate", "false"}});
  for (const AttributeSpec& spec : layer.attributes) classes.emplace(spec.name, spec.default_value());
  for (const TensorSpec& spec : layer.tensors) {
    const bool special = spec.content == Content::input_weight || spec.name == layer.stream_state;
    if (spec.role == Role::input && spec.optional && !spec.extra)
      classes.emplace(spec.name, special ? "absent" : "random");
  }
  fuzz::Random random(seed);
  return fuzz::generate(layer, dtype, {.classes = classes, .lengths = std::move(lengths), .threads = 1},
                        random);
}

}  // namespace seqparity
