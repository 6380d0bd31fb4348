#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/activation.h"
#include "core/gated_recurrent.h"

namespace seqparity {

/// The attributes of any layer. Those that a layer does not have keep these values.
struct Attributes {
  bool reverse = false;
  bool origin_mode = false;
  bool linear_before_reset = false;
  Schedule schedule = Schedule::batch;
  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;
  Activation state_activation = Activation::tanh;

  /// By name, as the index of the value in its AttributeSpec's choices.
  int choice(std::string_view name) const;
  void choose(std::string_view name, int index);

  bool operator==(const Attributes&) const = default;
};

struct AttributeSpec {
  std::string name;
  std::vector<std::string> choices;  ///< In the order of the enum, or "false", "true".
  int fallback = 0;

  static AttributeSpec flag(std::string name);
  static AttributeSpec recurrent_activation(std::string name, Activation fallback);
  static AttributeSpec any_activation(std::string name);

  const std::string& value_in(const Attributes& attributes) const {
    return choices.at(attributes.choice(name));
  }
  /// Takes any letter case, "1" and "0" for a flag, and "linear" or "" for identity. Throws Error otherwise.
  int parse(std::string_view value) const;
};

}  // namespace seqparity
