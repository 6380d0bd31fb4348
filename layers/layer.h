#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.h"
#include "layers/attributes.h"

// Each layer's one description. Validation, files, generators and reports all work from it.

namespace seqparity {

/// The values of a layer's size symbols, which are capital letters: N sequences, T rows, width D and so on.
class Sizes {
 public:
  Sizes() { values_.fill(-1); }
  bool known(char symbol) const { return (*this)[symbol] >= 0; }
  Index operator[](char symbol) const { return values_.at(symbol - 'A'); }
  Index& operator[](char symbol) { return values_.at(symbol - 'A'); }

 private:
  std::array<Index, 26> values_{};
};

/// One axis of a tensor: factor * symbol * times + plus + constant.
struct Extent {
  char symbol = 0;
  Index factor = 1;
  char times = 0;
  char plus = 0;
  Index constant = 0;

  /// Throws Error if the value does not fit in 63 bits.
  Index value(const Sizes& sizes) const;
  std::string formula() const;
};

enum class Role { input, output, upstream, gradient };

/// What a tensor is to its layer, which decides the values that generators give it.
enum class Content {
  offsets,       ///< The only integer kind.
  data,          ///< Rows of the batch.
  state,         ///< An initial or final state.
  weight,        ///< The recurrent matrix.
  projection,    ///< The input weight. When present, the layer's `input` has I columns.
  bias,          ///< Added to every row.
  peephole,      ///< Multiplies the cell.
  intermediate,  ///< Given only on request, and has no gradient.
};

/// What a tensor's rows stand for.
enum class Rows {
  shared,    ///< A parameter: it belongs to no one sequence.
  ragged,    ///< Steps of the sequences that `offsets` names.
  batch,     ///< The same, in the order of sequence_to_batch().
  sequence,  ///< One row a sequence. In a layer without offsets, each row counts as a sequence.
};

struct TensorSpec {
  std::string name;
  Role role = Role::input;
  Content content = Content::data;
  std::vector<Extent> shape;
  Rows rows = Rows::shared;
  std::string offsets;    ///< For ragged and batch rows.
  std::string blocks;     ///< One letter for each equal block of columns, such as "urc".
  bool optional = false;  ///< Gradients always are.
  std::string only_with;  ///< A flag that must be set, or an input that must be present.
  bool has_gradient = true;
  std::string gradient_of;  ///< For upstream gradients and gradients.

  bool integer() const { return content == Content::offsets; }
  bool returned() const { return role == Role::output || role == Role::gradient; }
};

struct Layer {
  std::string name;
  /// Inputs and outputs; then, added by with_gradients(), grad_X for each. The first tensor that mentions a
  /// size symbol decides it.
  std::vector<TensorSpec> tensors;
  std::vector<AttributeSpec> attributes;
  /// The input that turns streaming on, if the layer has one. A stream is one sequence, and has no backward.
  std::string stream_state;
  /// Whether a row depends on the row before it.
  bool recurrent = false;
  /// Rules that shapes do not express. Throws Error.
  void (*check)(const Attributes&, const Sizes&, bool streaming) = nullptr;

  Layer with_gradients() &&;

  /// Null if there is none of that name.
  const TensorSpec* find_tensor(std::string_view tensor_name) const;
  const AttributeSpec* find_attribute(std::string_view attribute_name) const;
  /// These throw Error, suggesting the nearest name.
  const TensorSpec& tensor(std::string_view tensor_name) const;
  const AttributeSpec& attribute(std::string_view attribute_name) const;

  Attributes default_attributes() const;
  /// The symbols that count columns, as opposed to rows and sequences: "D", or "MK".
  std::string width_symbols() const;
  /// The shape of one of the tensors. A known size I means that the layer has an input weight.
  Shape shape_of(const TensorSpec& spec, const Sizes& sizes) const;
  Extent extent_of(const TensorSpec& spec, std::size_t axis, bool projected) const;
};

const Layer& gru_layer();
const Layer& gated_recurrent_layer();
const Layer& lstm_layer();
const Layer& lstm_step_layer();
const Layer& seq_concat_layer();
const Layer& outer_product_layer();

const std::vector<const Layer*>& all_layers();
/// In any letter case. Throws Error, suggesting the nearest name.
const Layer& layer_named(std::string_view name);

}  // namespace seqparity
