#include "layers/attributes.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

constexpr std::array<std::string_view, 23> kActivationNames = {"identity",
                                                               "sigmoid",
                                                               "tanh",
                                                               "relu",
                                                               "softmax",
                                                               "sequence_softmax",
                                                               "brelu",
                                                               "stanh",
                                                               "softrelu",
                                                               "softsign",
                                                               "abs",
                                                               "square",
                                                               "exponential",
                                                               "log",
                                                               "sqrt",
                                                               "reciprocal",
                                                               "affine",
                                                               "leaky_relu",
                                                               "thresholded_relu",
                                                               "scaled_tanh",
                                                               "hard_sigmoid",
                                                               "elu",
                                                               "softplus"};
constexpr std::string_view kNone = "none";

/// The defaults of alpha and beta, as in ONNX. Unset where the function has no such parameter.
std::array<std::optional<double>, 2> parameters_of(Activation activation) {
  switch (activation) {
    case Activation::affine:
      return {1, 0};
    case Activation::leaky_relu:
      return {0.01, std::nullopt};
    case Activation::thresholded_relu:
    case Activation::elu:
      return {1, std::nullopt};
    case Activation::scaled_tanh:
      return {1, 1};
    case Activation::hard_sigmoid:
      return {0.2, 0.5};
    default:
      return {};
  }
}

template <class Self, class Visitor>
void with_choice(Self& attributes, std::string_view name, const Visitor& visit) {
  if (name == "reverse") return visit(attributes.reverse);
  if (name == "origin_mode") return visit(attributes.origin_mode);
  if (name == "linear_before_reset") return visit(attributes.linear_before_reset);
  if (name == "input_forget") return visit(attributes.input_forget);
  if (name == "bidirectional") return visit(attributes.bidirectional);
  if (name == "decay_per_key") return visit(attributes.decay_per_key);
  if (name == "normalize") return visit(attributes.normalize);
  if (name == "key_heads") return visit(attributes.key_heads);
  if (name == "values_per_key") return visit(attributes.values_per_key);
  if (name == "queries_per_key") return visit(attributes.queries_per_key);
  if (name == "num_layers") return visit(attributes.last_layer);
  if (name == "schedule") return visit(attributes.schedule);
  if (name == "gate_activation") return visit(attributes.gate_activation);
  if (name == "activation") return visit(attributes.activation);
  if (name == "state_activation") return visit(attributes.state_activation);
  throw Error(text("no layer has an attribute ", in_quotes(name)));
}

using NumberField = std::optional<double> Attributes::*;

std::array<NumberField, 2> parameter_fields(std::string_view activation) {
  if (activation == "gate_activation")
    return {&Attributes::gate_activation_alpha, &Attributes::gate_activation_beta};
  if (activation == "activation") return {&Attributes::activation_alpha, &Attributes::activation_beta};
  return {&Attributes::state_activation_alpha, &Attributes::state_activation_beta};
}

NumberField number_field(std::string_view name) {
  if (name == "clip") return &Attributes::clip;
  if (name == "dropout") return &Attributes::dropout;
  if (name == "scale") return &Attributes::scale;
  if (name == "epsilon") return &Attributes::epsilon;
  return parameter_fields(name.substr(0, name.rfind('_')))[name.ends_with("alpha") ? 0 : 1];
}

std::optional<double> default_number(const AttributeSpec& spec, const Attributes& attributes) {
  if (spec.name == "epsilon") return Attributes::kEpsilon;
  if (spec.parameter_of.empty()) return std::nullopt;
  const auto activation = static_cast<Activation>(attributes.choice(spec.parameter_of));
  return parameters_of(activation)[spec.name.ends_with("alpha") ? 0 : 1];
}

/// With as many digits as read back to the same double.
std::string number_text(const std::optional<double>& number) {
  std::array<char, 32> digits{};
  return number ? std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), *number).ptr)
                : std::string(kNone);
}

std::optional<double> parse_number(const AttributeSpec& spec, std::string_view value) {
  if (lower_case(value) == kNone) return std::nullopt;
  double number = 0;
  const auto parsed = std::from_chars(value.begin(), value.end(), number);
  const bool is_number = parsed.ec == std::errc() && parsed.ptr == value.end() && std::isfinite(number);
  if (spec.of_network) {
    if (is_number && number >= 0 && number < 1) return number > 0 ? std::optional(number) : std::nullopt;
    throw Error(text(spec.name, " must be at least 0 and below 1, but is ", in_quotes(value)));
  }
  if (is_number && (number > 0 || !spec.parameter_of.empty())) return number;
  throw Error(text(spec.name, " must be a ", spec.parameter_of.empty() ? "positive" : "finite",
                   " number or none, but is ", in_quotes(value)));
}

int parse_count(const AttributeSpec& spec, std::string_view value) {
  int count = 0;
  if (std::from_chars(value.begin(), value.end(), count).ptr == value.end() && count > 0) return count;
  throw Error(text(spec.name, " must be a positive whole number, but is ", in_quotes(value)));
}

std::vector<std::string> activation_names(Activation first, Activation last) {
  return {kActivationNames.begin() + static_cast<int>(first),
          kActivationNames.begin() + static_cast<int>(last) + 1};
}

}  // namespace

std::string_view name_of(Activation activation) {
  return kActivationNames.at(static_cast<std::size_t>(activation));
}

ActivationFunction ActivationFunction::of(Activation kind) {
  const auto [alpha, beta] = parameters_of(kind);
  return {kind, alpha.value_or(0), beta.value_or(0)};
}

int Attributes::choice(std::string_view name) const {
  int index = 0;
  with_choice(*this, name, [&](auto field) { index = static_cast<int>(field); });
  return index;
}

void Attributes::choose(std::string_view name, int number) {
  with_choice(*this, name, [&]<class Field>(Field& field) { field = static_cast<Field>(number); });
}

std::optional<double>& Attributes::number(std::string_view name) { return this->*number_field(name); }
const std::optional<double>& Attributes::number(std::string_view name) const {
  return this->*number_field(name);
}

ActivationFunction Attributes::function(std::string_view name) const {
  const ActivationFunction usual = ActivationFunction::of(static_cast<Activation>(choice(name)));
  const auto [alpha, beta] = parameter_fields(name);
  return {usual.kind, (this->*alpha).value_or(usual.alpha), (this->*beta).value_or(usual.beta)};
}

AttributeSpec AttributeSpec::flag(std::string name, char symbol) {
  return {.name = std::move(name), .choices = {"false", "true"}, .symbol = symbol};
}

AttributeSpec AttributeSpec::count(std::string name, char symbol) {
  return {.name = std::move(name),
          .choices = {"1", "2", "3"},
          .fallback = 1,
          .kind = Kind::count,
          .symbol = symbol};
}

AttributeSpec AttributeSpec::positive(std::string name, std::vector<std::string> drawn) {
  drawn.emplace(drawn.begin(), kNone);
  return {std::move(name), std::move(drawn), 0, Kind::number};
}

AttributeSpec AttributeSpec::basic_activation(std::string name, Activation fallback) {
  return {std::move(name), activation_names(Activation::identity, Activation::relu),
          static_cast<int>(fallback), Kind::activation};
}

AttributeSpec AttributeSpec::onnx_activation(std::string name, Activation fallback) {
  AttributeSpec spec = basic_activation(std::move(name), fallback);
  spec.extra_choices = activation_names(Activation::affine, Activation::softplus);
  spec.extra_choices.emplace_back(name_of(Activation::softsign));
  return spec;
}

AttributeSpec AttributeSpec::paddle_activation(std::string name) {
  return {std::move(name), activation_names(Activation::identity, Activation::reciprocal), 0,
          Kind::activation};
}

AttributeSpec AttributeSpec::threshold(std::string name) {
  return positive(std::move(name), {"0.25", "0.75", "1.5"});
}

std::vector<std::string> AttributeSpec::all_values() const {
  std::vector<std::string> values = choices;
  values.insert(values.end(), extra_choices.begin(), extra_choices.end());
  return values;
}

std::string AttributeSpec::value_in(const Attributes& attributes) const {
  if (kind == Kind::number)
    return number_text(attributes.number(name) ? attributes.number(name) : default_number(*this, attributes));
  const int number = attributes.choice(name);
  if (kind == Kind::count) return text(number);
  return kind == Kind::activation ? std::string(kActivationNames.at(number)) : choices.at(number);
}

bool AttributeSpec::is_default_in(const Attributes& attributes) const {
  if (kind != Kind::number) return attributes.choice(name) == fallback;
  return !attributes.number(name) || attributes.number(name) == default_number(*this, attributes);
}

bool AttributeSpec::is_extra_in(const Attributes& attributes) const {
  return extra ? !is_default_in(attributes)
               : kind != Kind::count && attributes.choice(name) >= std::ssize(choices);
}

void AttributeSpec::set(Attributes& attributes, std::string_view value) const {
  if (kind == Kind::choice) return attributes.choose(name, parse(value));
  if (kind == Kind::count) return attributes.choose(name, parse_count(*this, value));
  if (kind == Kind::number) {
    attributes.number(name) = parse_number(*this, value);
    if (is_default_in(attributes)) attributes.number(name).reset();
    return;
  }
  const auto* const found = std::find(kActivationNames.begin(), kActivationNames.end(), spelled(value));
  attributes.choose(name, static_cast<int>(found - kActivationNames.begin()));
  for (const NumberField field : parameter_fields(name)) (attributes.*field).reset();
}

std::string AttributeSpec::spelled(std::string_view value) const {
  if (kind == Kind::count) return text(parse_count(*this, value));
  return kind == Kind::number ? number_text(parse_number(*this, value)) : all_values()[parse(value)];
}

int AttributeSpec::parse(std::string_view value) const {
  const std::string typed = lower_case(value);
  if (choices.front() == "false" && (typed == "0" || typed == "1")) return typed == "1" ? 1 : 0;
  if (kind == Kind::activation && (typed.empty() || typed == "linear")) return 0;
  const std::vector<std::string> values = all_values();
  const auto found = std::find_if(values.begin(), values.end(), [&](std::string known) {
    return known == typed || (kind == Kind::activation && std::erase(known, '_') > 0 && known == typed);
  });
  if (found == values.end()) throw Error(unknown_name(name + " value", value, values));
  return static_cast<int>(found - values.begin());
}

void AttributeSpec::validate(const Attributes& attributes) const {
  if (kind == Kind::number) {
    const std::optional<double>& number = attributes.number(name);
    if (!number) return;
    if (!std::isfinite(*number) || (parameter_of.empty() && *number <= 0)) parse_number(*this, text(*number));
    if (parameter_of.empty() || default_number(*this, attributes)) return;
    throw Error(text(name, " is given, but ", name_of(attributes.function(parameter_of).kind), " has no ",
                     name.substr(parameter_of.size() + 1)));
  }
  const int number = attributes.choice(name);
  if (kind == Kind::count) return void(number > 0 || parse_count(*this, text(number)) > 0);
  const bool has_name = kind == Kind::activation && number >= 0 && number < std::ssize(kActivationNames);
  if (number >= 0 && number < std::ssize(choices)) return;
  if (has_name && contains(extra_choices, kActivationNames.at(number))) return;
  throw Error(text(name, " must be one of ", join(all_values()), ", but is ",
                   has_name ? text(kActivationNames.at(number)) : text(number)));
}

}  // namespace seqparity
