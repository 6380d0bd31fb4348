#include "tests/optimized/sample_case.h"

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/text.h"

namespace seqparity::testing {
namespace {

std::vector<Index> offsets_from(const Recipe& recipe, Index first_length) {
  std::vector<Index> offsets = {0};
  for (Index s = 0; s < recipe.sequences; ++s) {
    offsets.push_back(offsets.back() + recipe.lengths[(first_length + s) % recipe.lengths.size()]);
  }
  return offsets;
}

/// Uniform with full mantissas, from exact operations on the standard's fixed generator.
Tensor random_tensor(const TensorSpec& spec, const Shape& shape, DType dtype, bool extreme,
                     std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kExtremes = {0.0,   -0.0,      1e-42,      -1e-310,    1e-20, 24.0,
                                    87.5,  -87.5,     -100.0,     -709.25,    709.5, 3e38,
                                    -1e30, kInfinity, -kInfinity, double{NAN}};
  const bool is_matrix = spec.content == Content::weight || spec.content == Content::input_weight ||
                         spec.content == Content::projection;
  Tensor tensor(dtype, shape);
  // A flat weight has 3 D^2 values.
  const double depth = shape.size() == 2 ? shape[0] : std::sqrt(static_cast<double>(shape[0]) / 3);
  const double scale = is_matrix ? 1 / std::sqrt(depth) : spec.content == Content::data ? 2 : 0.5;
  const double centre = spec.role != Role::input             ? 0
                        : spec.content == Content::log_decay ? -0.4375
                        : spec.content == Content::rate      ? 0.5
                                                             : 0;
  const bool is_data = spec.content == Content::data || spec.content == Content::log_decay;
  for (Index i = 0; i < tensor.size(); ++i) {
    const std::uint64_t bits = random();
    const double value = (static_cast<double>(bits >> 11) * 0x1p-52 - 1) * scale;
    const bool replace = extreme && spec.role == Role::input && is_data && bits % 16 == 0;
    tensor.set(i, replace ? kExtremes[bits / 16 % kExtremes.size()] : centre + value);
  }
  return tensor;
}

}  // namespace

Case sample_case(const Recipe& recipe, DType dtype) {
  const Layer& layer = layer_named(recipe.layer);
  const std::vector<std::string> words = split(recipe.words, ',');
  Case subject(layer, dtype);
  subject.accumulate = contains(words, "accumulate");
  for (const std::string& word : words) {
    const std::vector<std::string> parts = split(word, '=');
    if (parts.size() == 2) layer.attribute(parts[0]).set(subject.attributes, parts[1]);
  }

  Sizes sizes = layer.sizes_from(subject.attributes);
  sizes['N'] = sizes['B'] = recipe.sequences;
  sizes['D'] = sizes['K'] = recipe.width;
  if (recipe.other_width > 0)
    sizes[layer.hides_state() ? 'V' : layer.recurrent ? 'I' : 'M'] = recipe.other_width;
  if (recipe.projected_width > 0) sizes['P'] = recipe.projected_width;
  if (!recipe.lengths.empty()) {
    sizes['T'] = sizes['L'] = offsets_from(recipe, 0).back();
    if (!sizes.known('R')) sizes['R'] = offsets_from(recipe, 1).back();
  }

  std::mt19937_64 random(recipe.width);
  for (const TensorSpec& spec : layer.tensors) {
    const bool left_out = contains(words, "-" + spec.name) ||
                          (spec.name == layer.stream_state && !contains(words, "+" + spec.name)) ||
                          (spec.content == Content::input_weight && !sizes.known('I')) ||
                          (spec.extra && !sizes.known('P'));
    if (left_out || !subject.allows(spec)) continue;
    const auto draw = [&] {
      return random_tensor(spec, layer.shape_of(spec, sizes), dtype, contains(words, "extreme"), random);
    };
    if (spec.returned()) {
      subject.wanted.push_back(spec.name);
      if (subject.accumulate && spec.role == Role::gradient) subject.initial[spec.name] = draw();
    } else if (spec.integer()) {
      subject.tensors[spec.name] =
          Tensor::of_indices(offsets_from(recipe, spec.name == "right_offsets" ? 1 : 0));
    } else {
      subject.tensors[spec.name] = draw();
    }
  }
  return subject;
}

std::string name_of(const Recipe& recipe, DType dtype) {
  return text(recipe.layer, "/", name_of(dtype), "/", recipe.sequences, "x", recipe.width, "x",
              recipe.other_width, recipe.projected_width > 0 ? text("x", recipe.projected_width) : "", "/",
              recipe.words);
}

}  // namespace seqparity::testing
