#include "fuzz/classes.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "formats/conventions.h"
#include "formats/vocabulary.h"
#include "fuzz/matrix_state.h"
#include "fuzz/values.h"

namespace seqparity::fuzz {
namespace {

/// The longest sum that a 16-bit type can be expected to decide.
constexpr Index kMostCoarseRows = 64;

const std::vector<std::string>& placements() {
  static const std::vector<std::string> names = {"aligned", "misaligned", "page_end", "mixed"};
  return names;
}

bool has_offsets(const Layer& layer) { return layer.tensors.front().integer(); }

Families make_families(const Layer& layer) {
  Families families;
  for (const LayoutClass& layout : layout_classes()) {
    // Many rows are for sums over the batch, which only a layer with parameters has.
    if (layer.hides_state() && layout.name.ends_with("rows")) continue;
    if (layout.about_count || has_offsets(layer)) families["layout"].push_back(layout.name);
  }
  for (const Index width : landmark_widths()) families["width"].push_back(text(width));
  families["width"].emplace_back("other");
  families["data"] = data_kinds();
  for (const std::string& kind : layer.recurrent ? recurrent_data_kinds() : std::vector<std::string>()) {
    families["data"].push_back(kind);
  }
  if (layer.hides_state()) families["data"] = matrix_state_kinds();
  for (const AttributeSpec& spec : layer.attributes) families[spec.name] = spec.choices;
  families["upstream"] = {"all", "none"};
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role == Role::upstream) families["upstream"].push_back(spec.name);
    if (spec.role != Role::input || !spec.optional || spec.extra) continue;
    const bool projection = spec.content == Content::input_weight;
    families[spec.name] = {"absent", projection ? "permutation" : "zero", "random"};
  }
  // With one upstream gradient, "all" and "that one alone" are the same.
  if (families["upstream"].size() == 3) families["upstream"].pop_back();
  if (families["upstream"].size() > 4) families["upstream"].emplace_back("some");
  families["wanted"] = {"default", "everything", "subset", "inference"};
  families["accumulate"] = {"false", "true"};
  families["placement"] = placements();
  return families;
}

std::string presence_of(const TensorSpec& spec, const Tensor* tensor) {
  if (tensor == nullptr) return "absent";
  Index live = 0;
  for (Index i = 0; i < tensor->size(); ++i) live += tensor->get(i) != 0 ? 1 : 0;
  if (spec.content == Content::input_weight) return live == tensor->rows() ? "permutation" : "random";
  return live == 0 ? "zero" : "random";
}

std::string upstream_of(const Case& subject) {
  std::vector<std::string> present;
  std::size_t possible = 0;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role != Role::upstream || spec.part > 0) continue;
    ++possible;
    if (subject.has_any(spec.own)) present.push_back(spec.name);
  }
  if (present.empty()) return "none";
  return present.size() == possible ? "all" : present.size() == 1 ? present.front() : "some";
}

std::string wanted_of(const Case& subject) {
  if (subject.inference) return "inference";
  if (subject.wanted.empty()) return "default";
  const bool everything =
      std::all_of(subject.layer->tensors.begin(), subject.layer->tensors.end(), [&](const TensorSpec& spec) {
        return !spec.returned() || !subject.allows(spec) || contains(subject.wanted, spec.name);
      });
  return everything ? "everything" : "subset";
}

}  // namespace

const std::vector<Index>& landmark_widths() {
  static const std::vector<Index> widths = {1,  2,  3,  4,  5,  7,   8,   9,   15,  16,  17,  31,  32,
                                            33, 48, 63, 64, 65, 100, 127, 128, 129, 255, 256, 257, 513};
  return widths;
}

const Families& families_of(const Layer& layer) {
  static const std::map<const Layer*, Families> all = [] {
    std::map<const Layer*, Families> made;
    for (const Layer* each : all_layers()) made[each] = make_families(*each);
    return made;
  }();
  return all.at(&layer.cell());
}

Families extra_families(const Layer& layer, const Limits& limits) {
  Families families;
  for (const AttributeSpec& spec : layer.all_attributes()) {
    for (const std::string& value : spec.parameter_of.empty() && !spec.of_network
                                        ? limits.values_of(spec)
                                        : std::vector<std::string>()) {
      if (spec.extra ? value != spec.default_value() : contains(spec.extra_choices, value))
        families[spec.name].push_back(value);
    }
  }
  for (const std::string& name : limits.extra_inputs) families[name] = {"random"};
  return families;
}

Index width_in(const std::string& member) { return member == "other" ? 0 : std::stoll(member); }

Lengths lengths_of(const Case& subject, const TensorSpec& input) {
  const Tensor& tensor = *subject.find(input.name);
  Lengths lengths(input.integer() ? tensor.size() - 1 : tensor.rows(), 1);
  for (Index s = 0; input.integer() && s < std::ssize(lengths); ++s)
    lengths[s] = tensor.indices()[s + 1] - tensor.indices()[s];
  return lengths;
}

Lengths lengths_of(const Case& subject) { return lengths_of(subject, subject.layer->tensors.front()); }

std::vector<std::string> classes_of(const Case& subject) {
  const Layer& layer = *subject.layer;
  const Sizes sizes = validate(subject);
  std::set<std::string> classes = {
      "upstream:" + upstream_of(subject), "wanted:" + wanted_of(subject),
      subject.accumulate ? "accumulate:true" : "accumulate:false",
      "placement:" + placements().at(static_cast<std::size_t>(subject.placement))};
  if (!subject.data.empty()) classes.insert("data:" + subject.data);
  for (const char symbol : layer.width_symbols()) {
    classes.insert("width:" + (contains(landmark_widths(), sizes[symbol]) ? text(sizes[symbol]) : "other"));
  }
  for (const AttributeSpec& spec : layer.attributes)
    classes.insert(spec.name + ":" + spec.value_in(subject.attributes));
  for (const AttributeSpec& spec : layer.extra_attributes) {
    if (spec.is_extra_in(subject.attributes))
      classes.insert(spec.name + ":" + spec.value_in(subject.attributes));
  }
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role != Role::input || spec.part > 0 || (spec.extra && subject.find(spec.name) == nullptr))
      continue;
    if (spec.optional) classes.insert(spec.name + ":" + presence_of(spec, subject.find(spec.name)));
    if (!spec.integer() && &spec != &layer.tensors.front()) continue;
    const Lengths lengths = lengths_of(subject, spec);
    for (const LayoutClass& layout : layout_classes()) {
      if ((layout.about_count || spec.integer()) && layout.holds(lengths))
        classes.insert("layout:" + layout.name);
    }
  }
  return {classes.begin(), classes.end()};
}

bool has_ordinary_values(const Case& subject) {
  return subject.data == "ordinary" || subject.data == "sparse";
}

bool is_ordinary(const Case& subject) {
  if (subject.layer->hides_state() && has_vanishing_gradient(subject)) return false;
  if (size_of(subject.dtype) > 2) return has_ordinary_values(subject);
  // In 16 bits, worst-case bounds are too wide for any kernel to pass on long sums, on activations that
  // cancel, on networks, or on gradients behind a dense input weight. In bfloat16, so they are on all
  // gradients that are carried end to end or added to a larger buffer. Such cases still run, and can fail.
  const bool short_sums = std::all_of(subject.tensors.begin(), subject.tensors.end(), [](const auto& entry) {
    return entry.second.rows() <= kMostCoarseRows;
  });
  const bool usual_functions = std::all_of(
      subject.layer->attributes.begin(), subject.layer->attributes.end(), [&](const AttributeSpec& spec) {
        return spec.kind != AttributeSpec::Kind::activation || spec.is_default_in(subject.attributes);
      });
  if (!short_sums || !usual_functions || subject.layer->is_network()) return false;
  if (subject.layer->hides_state()) return is_drawn_exact(subject) && !subject.accumulate;
  const bool carries_gradients = subject.layer->recurrent && subject.wants_backward();
  if (subject.dtype == DType::float16)
    return has_ordinary_values(subject) &&
           !(carries_gradients && contains(classes_of(subject), "input_weight:random"));
  const bool anchored =
      subject.find("input_weight") == nullptr && contains(subject.wanted_names(), "grad_input");
  return subject.data == "ordinary" && (anchored || !carries_gradients) && !subject.accumulate;
}

std::string summary_of(const Case& subject, Convention convention) {
  constexpr Index kMostLengths = 8;
  const Layer& layer = *subject.layer;
  const Sizes sizes = validate(subject);
  std::vector<std::string> parts;
  for (const char symbol : layer.width_symbols())
    parts.push_back(text(std::string(1, symbol), "=", sizes[symbol]));
  if (sizes.known('P')) parts.push_back(text("P=", sizes['P']));
  if (!has_offsets(layer)) parts.push_back(text("B=", sizes['B']));
  const Vocabulary names(layer.cell(), convention);
  std::vector<std::string> present;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.part > 0 || !subject.has_any(spec.own)) continue;
    if (spec.optional) present.push_back(names.tensor(spec.own));
    if (!spec.integer()) continue;
    const Lengths lengths = lengths_of(subject, spec);
    std::vector<std::string> shown;
    for (Index s = 0; s < std::min(std::ssize(lengths), kMostLengths); ++s) shown.push_back(text(lengths[s]));
    if (std::ssize(lengths) > kMostLengths) shown.push_back(text("... ", lengths.size(), " in all"));
    parts.push_back(
        text(spec.name.substr(0, spec.name.rfind("offsets")), "lengths=[", join(shown, " "), "]"));
  }
  const Attributes usual = default_attributes(layer, convention);
  for (const AttributeSpec& spec : layer.all_attributes()) {
    if (spec.extra ? !spec.is_default_in(subject.attributes)
                   : spec.value_in(subject.attributes) != spec.value_in(usual))
      parts.push_back(spec.name + "=" + spec.value_in(subject.attributes));
  }
  if (subject.inference) parts.emplace_back("inference");
  if (subject.accumulate) parts.emplace_back("accumulate");
  if (subject.threads != 1) parts.push_back(text(subject.threads, " threads"));
  if (subject.placement != Placement::aligned)
    parts.push_back(placements().at(static_cast<std::size_t>(subject.placement)));
  if (!present.empty()) parts.push_back("with " + join(present, " "));
  return join(parts);
}

}  // namespace seqparity::fuzz
