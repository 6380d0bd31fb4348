#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/activation.h"
#include "core/gated_recurrent.h"

namespace seqparity {

std::string_view name_of(Activation activation);

/// An activation with its parameters, which are 0 where it has none.
struct ActivationFunction {
  Activation kind = Activation::identity;
  double alpha = 0;
  double beta = 0;

  /// With the default parameters.
  static ActivationFunction of(Activation kind);
  /// Whether it is one of the four whose slope kernels compute from its value alone.
  bool basic() const { return kind <= Activation::relu; }
  bool operator==(const ActivationFunction&) const = default;
};

/// The attributes of any layer. Those that a layer does not have keep these values.
struct Attributes {
  static constexpr double kEpsilon = 1e-6;

  bool reverse = false;
  bool origin_mode = false;
  bool linear_before_reset = false;
  bool input_forget = false;
  bool bidirectional = false;
  bool decay_per_key = false;
  bool normalize = false;
  int key_heads = 1, values_per_key = 1, queries_per_key = 1;
  std::uint8_t last_layer = 0;  ///< num_layers - 1
  Schedule schedule = Schedule::batch;
  Activation gate_activation = Activation::sigmoid;
  Activation activation = Activation::tanh;
  Activation state_activation = Activation::tanh;
  std::optional<double> clip;
  std::optional<double> dropout;
  std::optional<double> scale, epsilon;
  std::optional<double> gate_activation_alpha, gate_activation_beta;
  std::optional<double> activation_alpha, activation_beta;
  std::optional<double> state_activation_alpha, state_activation_beta;

  /// A flag, a count or an enum by name, as its number.
  int choice(std::string_view name) const;
  void choose(std::string_view name, int number);
  std::optional<double>& number(std::string_view name);
  const std::optional<double>& number(std::string_view name) const;
  /// One of the three activations by name.
  ActivationFunction function(std::string_view name) const;

  bool operator==(const Attributes&) const = default;
};

/// One attribute of a layer. Its values cross as text: "true", "tanh", "0.25" or, for a number, "none".
struct AttributeSpec {
  enum class Kind : std::uint8_t { choice, activation, number, count };

  std::string name;
  /// The values that `any` stands for: "false" and "true", or the first of an enum in its order. Of a number,
  /// "none" and those that generators draw; of a count, only those.
  std::vector<std::string> choices;
  int fallback = 0;  ///< The default, as Attributes::choice() gives it.
  Kind kind = Kind::choice;
  /// Further values, which reach only a kernel that names them.
  std::vector<std::string> extra_choices;
  /// Whether the whole attribute reaches only a kernel that names it. Files leave it out at its default.
  bool extra = false;
  std::string parameter_of;  ///< For an alpha or a beta: its activation attribute.
  bool of_network = false;   ///< It says how copies of the layer are stacked, and changes no equation.

  char symbol = 0;  ///< The size that a count is, or that is known if a flag is set.

  static AttributeSpec flag(std::string name, char symbol = 0);
  /// A whole number from 1 on.
  static AttributeSpec count(std::string name, char symbol);
  /// A positive number, or none.
  static AttributeSpec positive(std::string name, std::vector<std::string> drawn);
  /// identity, sigmoid, tanh or relu.
  static AttributeSpec basic_activation(std::string name, Activation fallback);
  /// Those, with the rest of ONNX's as extras.
  static AttributeSpec onnx_activation(std::string name, Activation fallback);
  /// Paddle's sixteen.
  static AttributeSpec paddle_activation(std::string name);
  static AttributeSpec threshold(std::string name);

  const std::string& default_value() const { return choices[kind == Kind::count ? 0 : fallback]; }
  std::vector<std::string> all_values() const;
  /// An alpha or a beta that is unset is its activation's default, and "none" if that has no such parameter.
  std::string value_in(const Attributes& attributes) const;
  bool is_default_in(const Attributes& attributes) const;
  /// Whether the attributes have a value that only a kernel that names it gets.
  bool is_extra_in(const Attributes& attributes) const;
  /// Setting an activation unsets its parameters. Throws Error as spelled() does.
  void set(Attributes& attributes, std::string_view value) const;

  /// The value in our spelling. Takes any letter case, "1" and "0" for a flag, "linear" or "" for identity,
  /// and ONNX's names such as "HardSigmoid". Throws Error otherwise.
  std::string spelled(std::string_view value) const;
  /// The position of a value in all_values().
  int parse(std::string_view value) const;
  /// Throws Error if the attributes hold what this one cannot be. Allocates nothing otherwise.
  void validate(const Attributes& attributes) const;
};

}  // namespace seqparity
