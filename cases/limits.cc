#include "cases/limits.h"

#include <algorithm>
#include <functional>

#include "core/text.h"

namespace seqparity {
namespace {

struct Exclusion {
  std::string words;
  std::function<bool(const Case&)> met_by;
};

std::string listed(const std::vector<Index>& numbers) {
  std::vector<std::string> parts;
  parts.reserve(numbers.size());
  for (const Index number : numbers) parts.push_back(text(number));
  return join(parts);
}

/// Whether `holds` is true of the lengths that any of the case's offsets give.
std::function<bool(const Case&)> some_lengths(std::function<bool(const std::vector<Index>&)> holds) {
  return [holds = std::move(holds)](const Case& subject) {
    if (!subject.layer->tensors.front().integer())
      return holds(std::vector<Index>(sequence_count(subject), 1));
    return std::any_of(subject.tensors.begin(), subject.tensors.end(), [&](const auto& entry) {
      if (entry.second.dtype() != DType::int64) return false;
      const Offsets offsets = entry.second.indices();
      std::vector<Index> lengths;
      for (Index s = 1; s < offsets.size(); ++s) lengths.push_back(offsets[s] - offsets[s - 1]);
      return holds(lengths);
    });
  };
}

void add_width_exclusions(const Limits& limits, std::vector<Exclusion>& all) {
  std::vector<std::string> rules;
  if (!limits.widths.empty()) rules.push_back("of " + listed(limits.widths));
  if (limits.width_multiple > 1) rules.push_back(text("in multiples of ", limits.width_multiple));
  if (limits.max_width > 0) rules.push_back(text("up to ", limits.max_width));
  if (!rules.empty()) {
    all.push_back({"takes only widths " + join(rules, " "), [&limits](const Case& subject) {
                     const Sizes sizes = validate(subject);
                     const std::string symbols = subject.layer->width_symbols();
                     return std::any_of(symbols.begin(), symbols.end(),
                                        [&](char symbol) { return !limits.takes_width(sizes[symbol]); });
                   }});
  }
  if (limits.equal_widths) {
    all.push_back({"takes only equal widths", [](const Case& subject) {
                     const Sizes sizes = validate(subject);
                     const std::string symbols = subject.layer->width_symbols();
                     return sizes[symbols.front()] != sizes[symbols.back()];
                   }});
  }
  if (limits.input_widths.empty()) return;
  all.push_back({"takes only input widths of " + listed(limits.input_widths), [&limits](const Case& subject) {
                   const Tensor* input = subject.find("input");
                   return input != nullptr && !contains(limits.input_widths, input->columns());
                 }});
}

void add_projection_exclusions(const Limits& limits, const Layer& layer, std::vector<Exclusion>& all) {
  for (const TensorSpec& spec : layer.tensors) {
    if (limits.projected_widths.empty() || spec.content != Content::projection || spec.role != Role::input)
      continue;
    all.push_back(
        {"takes only projected widths of " + listed(limits.projected_widths), [&](const Case& subject) {
           const Tensor* projection = subject.find(spec.name);
           return projection != nullptr && !contains(limits.projected_widths, projection->columns());
         }});
  }
}

void add_layout_exclusions(const Limits& limits, std::vector<Exclusion>& all) {
  using L = const std::vector<Index>&;
  if (limits.max_sequences > 0) {
    all.push_back({text("takes no batch of more than ", limits.max_sequences),
                   some_lengths([&limits](L l) { return std::ssize(l) > limits.max_sequences; })});
  }
  if (limits.max_steps > 0) {
    all.push_back({text("takes no sequence longer than ", limits.max_steps), some_lengths([&limits](L l) {
                     return !l.empty() && *std::max_element(l.begin(), l.end()) > limits.max_steps;
                   })});
  }
  if (!limits.empty_sequences)
    all.push_back(
        {"takes no empty sequences", some_lengths([](L l) { return l.empty() || contains(l, 0); })});
  if (!limits.unequal_lengths) {
    all.push_back({"takes only sequences of one length", some_lengths([](L l) {
                     return std::adjacent_find(l.begin(), l.end(), std::not_equal_to()) != l.end();
                   })});
  }
  if (!limits.unsorted_lengths) {
    all.push_back({"takes sequences only from longest to shortest",
                   some_lengths([](L l) { return !std::is_sorted(l.rbegin(), l.rend()); })});
  }
}

/// They refer to `limits` and `layer`.
std::vector<Exclusion> all_exclusions(const Limits& limits, const Layer& layer) {
  std::vector<Exclusion> all;
  for (const AttributeSpec& spec : layer.attributes) {
    const auto taken = limits.attributes.find(spec.name);
    const auto is_taken = [&](const std::string& value) { return limits.takes(spec.name, value); };
    if (std::all_of(spec.choices.begin(), spec.choices.end(), is_taken)) continue;
    all.push_back({text("takes only ", spec.name, "=", join(taken->second, " or ")),
                   [&](const Case& c) { return !limits.takes(spec, c.attributes); }});
  }
  for (const AttributeSpec& spec : layer.extra_attributes) {
    if (!spec.of_network || limits.takes(spec, {})) continue;
    all.push_back({text("takes only ", spec.name, "=", join(limits.values_of(spec), " or ")),
                   [&](const Case& c) { return !limits.takes(spec, c.attributes); }});
  }
  for (const std::string& name : limits.required)
    all.push_back({"needs " + name, [&name](const Case& c) { return c.find(name) == nullptr; }});
  for (const std::string& name : limits.absent)
    all.push_back({"takes no " + name, [&name](const Case& c) { return c.has_any(name); }});
  add_width_exclusions(limits, all);
  add_projection_exclusions(limits, layer, all);
  add_layout_exclusions(limits, all);
  if (limits.finite_inputs) {
    all.push_back({"takes no NaN or infinity", [](const Case& c) {
                     return std::any_of(c.tensors.begin(), c.tensors.end(),
                                        [](const auto& entry) { return !is_finite(entry.second); });
                   }});
  }
  if (limits.fixed_weights) all.push_back({Limits::kOtherWeights, [](const Case&) { return false; }});
  if (!limits.accumulate)
    all.push_back({"does not accumulate gradients", [](const Case& c) { return c.accumulate; }});
  if (!limits.misaligned)
    all.push_back(
        {"takes only aligned tensors", [](const Case& c) { return c.placement != Placement::aligned; }});
  return all;
}

}  // namespace

bool Limits::takes(const std::string& attribute, const std::string& value) const {
  const auto taken = attributes.find(attribute);
  return taken == attributes.end() || contains(taken->second, value) || contains(taken->second, kAnyNumber);
}

bool Limits::takes(const AttributeSpec& spec, const Attributes& values) const {
  const auto taken = attributes.find(spec.name);
  if (taken == attributes.end()) return !spec.is_extra_in(values);
  if (contains(taken->second, kAnyNumber) || contains(taken->second, spec.value_in(values))) return true;
  // No dropout is always taken, since only then can outputs be judged.
  if (spec.parameter_of.empty()) return spec.name == "dropout" && spec.is_default_in(values);
  // An activation's default is also spelled "none", and one without the parameter has nothing to limit.
  return spec.value_in(values) == spec.default_value() ||
         (spec.is_default_in(values) && contains(taken->second, spec.default_value()));
}

bool Limits::takes(const TensorSpec& input) const {
  return input.extra ? contains(extra_inputs, input.own) : !contains(absent, input.own);
}

std::vector<std::string> Limits::values_of(const AttributeSpec& spec) const {
  const auto taken = attributes.find(spec.name);
  if (taken == attributes.end()) return spec.extra ? std::vector{spec.default_value()} : spec.choices;
  return contains(taken->second, kAnyNumber) ? spec.choices : taken->second;
}

Limits Limits::with_extras(const Layer& layer, const std::function<bool(const std::string&)>& has) {
  Limits limits;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.extra && spec.role == Role::input && has(spec.name)) limits.extra_inputs.push_back(spec.name);
  }
  for (const AttributeSpec& spec : layer.attributes) {
    for (const std::string& value : spec.extra_choices) {
      if (has(value)) limits.attributes.try_emplace(spec.name, spec.choices).first->second.push_back(value);
    }
  }
  for (const AttributeSpec& spec : layer.extra_attributes) {
    if (spec.of_network ||
        (spec.parameter_of.empty() ? !has(spec.name) : !limits.attributes.contains(spec.parameter_of)))
      continue;
    limits.attributes[spec.name] =
        spec.kind == AttributeSpec::Kind::number ? std::vector<std::string>{kAnyNumber} : spec.choices;
  }
  return limits;
}

Limits Limits::everything(const Layer& layer) {
  return with_extras(layer, [](const std::string&) { return true; });
}

void Limits::take_networks(const Layer& layer, bool with_dropout) {
  for (const AttributeSpec& spec : layer.extra_attributes) {
    if (spec.of_network && (with_dropout || spec.kind == AttributeSpec::Kind::choice))
      attributes[spec.name] = spec.choices;
  }
}

bool Limits::takes_both_directions() const {
  return attributes.contains("bidirectional") && takes("bidirectional", "true");
}

bool Limits::takes_depth() const {
  const auto taken = attributes.find("num_layers");
  return taken != attributes.end() && taken->second != std::vector<std::string>{"1"};
}

bool Limits::takes_width(Index width) const {
  return (widths.empty() || contains(widths, width)) && width % width_multiple == 0 &&
         (max_width == 0 || width <= max_width);
}

std::vector<std::string> Limits::exclusions(const Layer& layer) const {
  std::vector<std::string> words;
  for (const Exclusion& exclusion : all_exclusions(*this, layer)) words.push_back(exclusion.words);
  return words;
}

std::optional<std::string> Limits::exclusion_of(const Case& subject) const {
  for (const Exclusion& exclusion : all_exclusions(*this, *subject.layer)) {
    if (exclusion.met_by(subject)) return exclusion.words;
  }
  for (const std::vector<AttributeSpec>* specs :
       {&subject.layer->attributes, &subject.layer->extra_attributes}) {
    for (const AttributeSpec& spec : *specs) {
      if (!takes(spec, subject.attributes))
        return text("does not declare ", spec.name, "=", spec.value_in(subject.attributes));
    }
  }
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.extra && subject.find(spec.name) != nullptr && !takes(spec))
      return "does not declare " + spec.name;
  }
  return std::nullopt;
}

}  // namespace seqparity
