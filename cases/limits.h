#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cases/case.h"

namespace seqparity {

/// The part of a layer that a kernel implements. By default, all of it but the extras. Cases are drawn inside
/// the limits, and any other case is skipped.
struct Limits {
  /// The values that it takes, spelled as in the AttributeSpec, or for a number kAnyNumber. An attribute that
  /// is not here may have any value but an extra one.
  std::map<std::string, std::vector<std::string>> attributes;
  std::vector<std::string> absent;        ///< Optional inputs and upstream gradients that it does not take.
  std::vector<std::string> extra_inputs;  ///< Those that it takes.
  std::vector<std::string> required;      ///< Those of them that it cannot do without.

  std::vector<Index> widths;  ///< Empty means any that the next two allow.
  Index width_multiple = 1;
  Index max_width = 0;                  ///< Here and below, 0 means no limit.
  std::vector<Index> input_widths;      ///< The columns of `input` that it takes. Empty means any.
  std::vector<Index> projected_widths;  ///< Likewise, the columns of a projection.
  bool equal_widths = false;            ///< Of a layer with two widths.
  Index max_sequences = 0;
  Index max_steps = 0;

  bool empty_sequences = true;  ///< Also a batch of no sequences.
  bool unequal_lengths = true;
  bool unsorted_lengths = true;  ///< If not, no sequence is longer than the one before it.
  bool accumulate = true;
  bool misaligned = true;  ///< If not, every tensor starts on a page.
  bool finite_inputs = false;
  /// Its weights are built in, so a case must have those of the user's model, which the caller knows.
  bool fixed_weights = false;

  static constexpr const char* kOtherWeights = "takes only its own weights";

  static constexpr const char* kAnyNumber = "any";

  /// With those of the layer's extra inputs, attributes and activations that `has`. An activation comes with
  /// any alpha and beta. Networks are not among them.
  static Limits with_extras(const Layer& layer, const std::function<bool(const std::string&)>& has);
  static Limits everything(const Layer& layer);

  /// Adds all networks of the layer, if it has any.
  void take_networks(const Layer& layer, bool with_dropout = false);

  /// For a value that is not an extra one.
  bool takes(const std::string& attribute, const std::string& value) const;
  bool takes(const AttributeSpec& spec, const Attributes& values) const;
  bool takes(const TensorSpec& input) const;
  /// The values to draw for an attribute.
  std::vector<std::string> values_of(const AttributeSpec& spec) const;
  bool takes_width(Index width) const;
  bool takes_depth() const;
  bool takes_both_directions() const;
  bool takes_networks() const { return takes_depth() || takes_both_directions(); }

  /// What is ruled out besides extras, each in the words of a skip: "takes no empty sequences".
  std::vector<std::string> exclusions(const Layer& layer) const;
  /// The first of those that a valid case meets.
  std::optional<std::string> exclusion_of(const Case& subject) const;
};

}  // namespace seqparity
