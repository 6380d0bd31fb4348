#include "harness/adapters/declaration.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "formats/library_attributes.h"
#include "oracle/contract.h"

namespace seqparity {
namespace {

Index positive_number(const std::string& key, const std::string& value) {
  constexpr Index kLargest = Index{1} << 31;
  Index number = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, number);
  if (parsed.ec == std::errc() && parsed.ptr == end && number > 0 && number <= kLargest) return number;
  throw Error(text(key, " must be a whole number from 1 to ", kLargest, ", but is ", in_quotes(value)));
}

void parse(const std::string& key, const std::string& value, Index& number) {
  number = positive_number(key, value);
}
void parse(const std::string& key, const std::string& value, bool& flag) {
  flag = AttributeSpec::flag(key).parse(value) != 0;
}
void parse(const std::string& key, const std::string& value, std::vector<Index>& numbers) {
  numbers.clear();
  for (const std::string& part : split(value, ',')) numbers.push_back(positive_number(key, part));
}

template <class Visitor>
void for_each_limit(Limits& limits, const Visitor& visit) {
  visit("widths", limits.widths);
  visit("width_multiple", limits.width_multiple);
  visit("max_width", limits.max_width);
  visit("equal_widths", limits.equal_widths);
  visit("input_widths", limits.input_widths);
  visit("projected_widths", limits.projected_widths);
  visit("max_sequences", limits.max_sequences);
  visit("max_steps", limits.max_steps);
  visit("empty_sequences", limits.empty_sequences);
  visit("unequal_lengths", limits.unequal_lengths);
  visit("unsorted_lengths", limits.unsorted_lengths);
  visit("finite_inputs", limits.finite_inputs);
  visit("fixed_weights", limits.fixed_weights);
  visit("accumulate", limits.accumulate);
  visit("misaligned", limits.misaligned);
}

bool is_numeric(const AttributeSpec& spec) {
  return spec.kind == AttributeSpec::Kind::number || spec.kind == AttributeSpec::Kind::count;
}

/// Spelled as in the specs, with the convention's default for each attribute that is not listed. Counts are
/// sizes, and so have no limit unless one is named.
void complete_attributes(const Layer& layer, Convention convention, Limits& limits) {
  for (auto& [name, values] : limits.attributes) {
    const AttributeSpec& spec = layer.attribute(name);
    if (values.empty()) throw Error(text(name, " needs at least one value"));
    if (is_numeric(spec)) {
      for (std::string& value : values) value = value == Limits::kAnyNumber ? value : spec.spelled(value);
      continue;
    }
    std::set<int> choices;
    for (const std::string& value : values) choices.insert(spec.parse(value));
    values.clear();
    for (const int choice : choices) values.push_back(spec.all_values()[choice]);
  }
  const Attributes defaults = default_attributes(layer, convention);
  const LibraryTerms* terms = terms_of(layer, convention);
  for (const AttributeSpec& spec : layer.attributes) {
    const std::vector<std::string> usual = {spec.value_in(defaults)};
    const bool is_count = spec.kind == AttributeSpec::Kind::count;
    if (is_count && limits.attributes.contains(spec.name) &&
        contains(limits.attributes[spec.name], Limits::kAnyNumber))
      limits.attributes.erase(spec.name);
    if (!can_state(layer, convention, spec)) {
      if (limits.attributes.try_emplace(spec.name, usual).first->second != usual)
        throw Error(
            text("the ", name_of(convention), " convention has only ", spec.name, "=", usual.front()));
    } else if (!is_count && (terms == nullptr || !contains(terms->free_flags, spec.name))) {
      limits.attributes.try_emplace(spec.name, usual);
    }
  }
}

void check_widths(const Limits& limits) {
  if (limits.width_multiple < 1)
    throw Error(text("width_multiple must be at least 1, but is ", limits.width_multiple));
  for (const Index width : limits.widths.empty() ? std::vector{limits.width_multiple} : limits.widths) {
    if (width < 1 || !limits.takes_width(width))
      throw Error(text("widths, width_multiple and max_width disagree about the width ", width));
  }
}

void select_forms(const std::vector<std::string>& listed, const Layer& layer, const DataFormat& data_format,
                  Declared& declared) {
  const std::vector<Form> all = forms_of(layer, data_format);
  std::vector<std::string> known;
  known.reserve(all.size());
  for (const Form& form : all) known.push_back(form.name);
  std::set<std::string> names;
  for (const std::string& entry : listed) {
    const std::string name = entry.substr(0, entry.size() - (entry.ends_with('?') ? 1 : 0));
    if (const auto reason = reason_not_judged(layer, data_format.convention, name)) throw Error(*reason);
    if (!contains(known, name)) throw Error(unknown_name("tensor", name, known));
    names.insert(name);
    if (name == entry) declared.always.insert(name);
  }
  for (const Form& form : all) {
    const bool may_lack = form.optional || (form.role == Role::output && !form.integer) ||
                          (form.integer && data_format.layout != Layout::packed);
    if (!names.contains(form.name) && !may_lack) {
      const bool may_be_padded = form.integer && terms_of(layer, data_format.convention) != nullptr;
      throw Error(text("the tensors must include ", form.name,
                       may_be_padded ? "; for sequences of one length, name the layout batch_major" : ""));
    }
    if (!names.contains(form.name)) continue;
    if (form.name.starts_with("grad_") && !names.contains(form.name.substr(5)))
      throw Error(text("the tensors include ", form.name, ", but not ", form.name.substr(5)));
    declared.forms.push_back(form);
    if (!form.optional) declared.always.insert(form.name);
  }
  for (const std::string prefix : {"", "grad_"}) {
    if (names.contains(prefix + "bias_ih_l0") != names.contains(prefix + "bias_hh_l0"))
      throw Error(text("the tensors must include both ", prefix, "bias_ih_l0 and ", prefix,
                       "bias_hh_l0, or neither"));
  }
}

/// Where the final state has the type of the initial one, that is always given in 16 bits, so that both are
/// wide.
void keep_states_wide(const Layer& layer, Declared& declared) {
  const auto state = [&](Role role) {
    return std::find_if(declared.forms.begin(), declared.forms.end(), [&](const Form& form) {
      return form.role == role && layer.tensor(form.natives.front()).content == Content::state;
    });
  };
  if (state(Role::output) == declared.forms.end()) return;
  if (state(Role::input) == declared.forms.end()) {
    throw Error(text("in 16 bits, ", state(Role::output)->name,
                     " is float32 only after a float32 initial state, so take that or leave out both"));
  }
  declared.always.insert(state(Role::input)->name);
}

}  // namespace

std::vector<std::string> all_tensors(const Layer& layer, const DataFormat& data_format) {
  std::vector<std::string> names;
  for (const Form& form : forms_of(layer, data_format)) {
    if (!form.extra) names.push_back(form.name + (form.optional ? "?" : ""));
  }
  return names;
}

void apply_limits(std::string_view settings, const Layer& layer, Limits& limits) {
  for (const std::string& setting : split(settings, ' ')) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos || equals + 1 == setting.size())
      throw Error(text("a limit is KEY=VALUE, with no spaces, but this is ", in_quotes(setting)));
    const std::string key = our_attribute_name(layer, lower_case(setting.substr(0, equals)));
    const std::string value = setting.substr(equals + 1);
    if (const AttributeSpec* spec = layer.find_attribute(key)) {
      std::vector<std::string>& values = limits.attributes[key] = split(value, ',');
      if (!is_numeric(*spec) && std::erase(values, "any") > 0)
        values.insert(values.end(), spec->choices.begin(), spec->choices.end());
      continue;
    }
    std::vector<std::string> known;
    for_each_limit(limits, [&](const char* name, auto& field) {
      known.emplace_back(name);
      if (key == name) parse(key, value, field);
    });
    for (const AttributeSpec& spec : layer.all_attributes()) known.push_back(spec.name);
    if (!contains(known, key)) throw Error(unknown_name("limit", key, known));
  }
}

Declared parse_declaration(const Declaration& declaration, const DataFormat& data_format) {
  const Layer& layer = *declaration.layer;
  Declared declared{
      {.layer = &layer, .dtype = declaration.dtype, .backward = false, .limits = declaration.limits}};
  Support& support = declared.support;
  if (!declaration.contract.empty())
    support.contract = contract_for(Case(layer, support.dtype), declaration.contract).name;
  complete_attributes(layer, data_format.convention, support.limits);
  check_widths(support.limits);
  select_forms(declaration.tensors, layer, data_format, declared);
  const LibraryTerms* terms = terms_of(layer, data_format.convention);
  if (terms != nullptr && terms->state_type_is_given && size_of(support.dtype) == 2)
    keep_states_wide(layer, declared);

  std::set<std::string> natives;
  for (const Form& form : declared.forms) {
    natives.insert(form.natives.begin(), form.natives.end());
    support.backward = support.backward || form.role == Role::gradient;
    const TensorSpec& first = layer.tensor(form.natives.front());
    if ((first.extra || first.switches) && form.role == Role::input) {
      if (first.extra) support.limits.extra_inputs.push_back(first.name);
      // No value stands in for an absent one.
      if (declared.always.contains(form.name)) support.limits.required.push_back(first.name);
    }
    support.projects =
        support.projects || (form.natives.front() == "input_weight" && declared.always.contains(form.name));
  }
  support.limits.absent.clear();
  for (const TensorSpec& spec : layer.tensors) {
    if (natives.contains(spec.name) || (!support.backward && !spec.gradient_of.empty())) continue;
    if (spec.extra && !natives.contains(spec.gradient_of)) continue;
    if (spec.switches && spec.returned() && !natives.contains(spec.gradient_of)) continue;
    if (spec.integer()) {
      support.limits.unequal_lengths = false;
    } else {
      (spec.returned() ? support.withheld : support.limits.absent).push_back(spec.name);
    }
  }
  const auto has_role = [&](Role role) {
    return std::any_of(declared.forms.begin(), declared.forms.end(),
                       [&](const Form& form) { return form.role == role; });
  };
  if (!has_role(Role::output)) throw Error("the tensors must include an output");
  if (has_role(Role::upstream) != support.backward)
    throw Error("for backward, the tensors must include the gradient of an output and that of an input");
  if (support.limits.takes_networks() && !natives.contains("input_weight"))
    throw Error("num_layers and bidirectional are only for a kernel that takes an input weight");
  if (!support.limits.input_widths.empty() && !support.projects)
    throw Error("input_widths is only for a kernel that always takes an input weight");
  // Without backward there is nothing to accumulate, and so nothing to list as left out.
  support.limits.accumulate = support.limits.accumulate || !support.backward;
  return declared;
}

}  // namespace seqparity
