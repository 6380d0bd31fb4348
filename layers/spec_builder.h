#pragma once

#include <utility>

#include "layers/layer.h"

namespace seqparity {

/// Lets a layer's description read as one line a tensor.
class Spec {
 public:
  static Spec input(std::string name, Content content, std::vector<Extent> shape) {
    return Spec({std::move(name), Role::input, content, std::move(shape)});
  }
  static Spec output(std::string name, Content content, std::vector<Extent> shape) {
    return Spec({std::move(name), Role::output, content, std::move(shape)});
  }
  static Spec offsets(std::string name, Role role = Role::input) {
    return Spec({std::move(name), role, Content::offsets, {{.symbol = 'N', .constant = 1}}});
  }

  Spec& ragged(const char* offsets = "offsets", Rows rows = Rows::ragged) {
    spec_.rows = rows;
    spec_.offsets = offsets;
    return *this;
  }
  Spec& batch_ordered() { return ragged("offsets", Rows::batch); }
  Spec& per_sequence() { return ragged("", Rows::sequence); }
  Spec& blocks(const char* letters) {
    spec_.blocks = letters;
    return *this;
  }
  Spec& optional(const char* only_with = "") {
    spec_.optional = true;
    spec_.only_with = only_with;
    return *this;
  }
  Spec& extra() {
    spec_.extra = true;
    return optional();
  }
  /// Where the size `symbol` is known, it is the extent of this axis.
  Spec& or_size(char symbol, std::size_t axis = 1) {
    spec_.shape.at(axis).instead = symbol;
    return *this;
  }
  /// Where the size `symbol` is known, the columns lie along these axes.
  Spec& or_along(char symbol, std::string_view axes) {
    spec_.shape.back().instead_axes = axes;
    return or_size(symbol);
  }
  Spec& wide() {
    spec_.wide = true;
    return *this;
  }
  Spec& switches() {
    spec_.switches = true;
    return optional();
  }
  Spec& without_gradient() {
    spec_.has_gradient = false;
    return *this;
  }

  operator TensorSpec() const { return spec_; }

 private:
  explicit Spec(TensorSpec spec) : spec_(std::move(spec)) {}

  TensorSpec spec_;
};

}  // namespace seqparity
