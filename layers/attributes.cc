#include "layers/attributes.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

template <class Self, class Visitor>
void with_field(Self& attributes, std::string_view name, const Visitor& visit) {
  if (name == "reverse") return visit(attributes.reverse);
  if (name == "origin_mode") return visit(attributes.origin_mode);
  if (name == "linear_before_reset") return visit(attributes.linear_before_reset);
  if (name == "schedule") return visit(attributes.schedule);
  if (name == "gate_activation") return visit(attributes.gate_activation);
  if (name == "activation") return visit(attributes.activation);
  if (name == "state_activation") return visit(attributes.state_activation);
  throw Error(text("no layer has an attribute ", in_quotes(name)));
}

}  // namespace

int Attributes::choice(std::string_view name) const {
  int index = 0;
  with_field(*this, name, [&](auto field) { index = static_cast<int>(field); });
  return index;
}

void Attributes::choose(std::string_view name, int index) {
  with_field(*this, name, [&]<class Field>(Field& field) { field = static_cast<Field>(index); });
}

AttributeSpec AttributeSpec::flag(std::string name) { return {std::move(name), {"false", "true"}}; }

AttributeSpec AttributeSpec::recurrent_activation(std::string name, Activation fallback) {
  return {std::move(name), {"identity", "sigmoid", "tanh", "relu"}, static_cast<int>(fallback)};
}

AttributeSpec AttributeSpec::any_activation(std::string name) {
  return {std::move(name),
          {"identity", "sigmoid", "tanh", "relu", "softmax", "sequence_softmax", "brelu", "stanh", "softrelu",
           "softsign", "abs", "square", "exponential", "log", "sqrt", "reciprocal"}};
}

int AttributeSpec::parse(std::string_view value) const {
  const std::string typed = lower_case(value);
  if (choices.front() == "false" && (typed == "0" || typed == "1")) return typed == "1" ? 1 : 0;
  if (choices.front() == "identity" && (typed.empty() || typed == "linear")) return 0;
  const auto found = std::find(choices.begin(), choices.end(), typed);
  if (found == choices.end()) throw Error(unknown_name(name + " value", value, choices));
  return static_cast<int>(found - choices.begin());
}

}  // namespace seqparity
