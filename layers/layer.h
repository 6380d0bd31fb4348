#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.h"
#include "layers/attributes.h"
#include "layers/data_format.h"

// Each layer's one description. Validation, files, generators and reports all work from it.

namespace seqparity {

struct TensorSpec;

/// The values of a layer's size symbols, which are capital letters: N sequences, T rows, width D and so on.
class Sizes {
 public:
  Sizes() { values_.fill(-1); }
  bool known(char symbol) const { return (*this)[symbol] >= 0; }
  Index operator[](char symbol) const { return values_.at(symbol - 'A'); }
  Index& operator[](char symbol) { return values_.at(symbol - 'A'); }

  /// Whether the case has an input that switches a part of the equations on.
  bool has(const TensorSpec& input) const;
  void note(const TensorSpec& input);

 private:
  std::array<Index, 26> values_{};
  unsigned switched_on_ = 0;  ///< A bit for each Content.
};

/// One axis of a tensor: factor * outer * symbol * times + plus + constant.
struct Extent {
  char symbol = 0;
  Index factor = 1;
  char times = 0;
  char plus = 0;
  Index constant = 0;
  char instead = 0;  ///< A size that only an optional input brings. Where it is known, it is the whole axis,
  Index instead_factor = 1;       ///< times this,
  std::string_view instead_axes;  ///< or else the axis is along these.
  std::string_view outer;         ///< Sizes such as a count of heads, the outermost first.

  /// An array along several axes, row-major: "HK".
  static Extent along(std::string_view axes) {
    return {.symbol = axes.back(), .outer = axes.substr(0, axes.size() - 1)};
  }

  Extent in(const Sizes& sizes) const {
    if (instead == 0 || !sizes.known(instead)) return *this;
    return instead_axes.empty() ? Extent{instead, instead_factor} : along(instead_axes);
  }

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
  input_weight,  ///< When present, the layer's `input` has I columns.
  projection,    ///< Multiplies the new hidden row.
  bias,          ///< Added to every row.
  peephole,      ///< Multiplies the cell.
  address,       ///< Vectors that write to a matrix state, or read from it.
  log_decay,     ///< The logarithm of how much of a state is kept.
  rate,          ///< How far a step moves a state.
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
  bool extra = false;     ///< It reaches only a kernel that names it.
  bool wide = false;      ///< It is float32 in a 16-bit case.
  bool switches = false;  ///< Without it the equations are others, so zeros cannot stand in for it.
  bool has_gradient = true;
  std::string gradient_of;  ///< For upstream gradients and gradients.
  std::string own;          ///< What a single layer calls it. In a network, `name` adds its part's suffix.
  int part = 0;             ///< A position in Layer::parts.

  bool integer() const { return content == Content::offsets; }
  bool returned() const { return role == Role::output || role == Role::gradient; }
};

class Equations;
struct LibraryTerms;

/// What a library makes of a layer, where that is not in the names that it gives all its layers.
struct LayerConvention {
  Convention convention = Convention::paddle;
  /// The library's order of the blocks of `input`, and of any other letters in `blocks`, such as "iofg iof".
  std::string block_orders;
  std::vector<std::string> flags;  ///< Those that are true unless it is told otherwise.
  /// For a library with one bias: a flag with which it has two.
  std::string second_bias_with;
  const LibraryTerms* terms = nullptr;  ///< For a layer without gates or weights to rearrange.
};

/// One layer of a network, in one direction.
struct Part {
  int layer = 0;
  int side = 0;        ///< 1 for the reverse direction of a bidirectional network.
  std::string suffix;  ///< Of its tensors' names: "", "_reverse", "_l1", "_l1_reverse" and so on.
};

struct Layer {
  std::string name;
  /// Inputs and outputs; then, added by completed(), grad_X for each. The first tensor that mentions a
  /// size symbol decides it.
  std::vector<TensorSpec> tensors;
  std::vector<AttributeSpec> attributes;
  /// Those that reach only a kernel that names them. completed() adds the activations' alphas and betas.
  std::vector<AttributeSpec> extra_attributes;
  /// The libraries besides Paddle that have it. Empty if it exists only in our own form.
  std::vector<LayerConvention> conventions;
  /// States the forward pass. Backward, the truth and the bound follow from it.
  void (*equations)(Equations&) = nullptr;
  /// For a layer that kernels compute a chunk of steps at a time: the same pass as they arrange it.
  void (*chunk_equations)(Equations&) = nullptr;
  /// The input that turns streaming on, if the layer has one. A stream is one sequence, and has no backward.
  std::string stream_state;
  /// Whether a row depends on the row before it.
  bool recurrent = false;
  /// For a layer whose state is a matrix for each head: the size that counts independent heads. It is the
  /// outermost axis of every row.
  char heads = 0;
  /// Rules that shapes do not express. Throws Error.
  void (*check)(const Attributes&, const Sizes&, bool streaming) = nullptr;
  /// Only for a network, which network.h makes: the layer that it is a stack of.
  const Layer* stacked = nullptr;
  std::vector<Part> parts = {{}};

  /// Adds what follows from the rest: the gradients, the parameters of the activations and, if libraries have
  /// the layer, the attributes of its networks.
  Layer completed() &&;
  void add_gradients();

  /// Whether no output shows each step's state, so that only the sensitivity bound applies.
  bool hides_state() const { return heads != 0; }
  bool is_network() const { return stacked != nullptr; }
  /// The layer that kernels declare and reports name.
  const Layer& cell() const { return is_network() ? *stacked : *this; }
  int depth() const { return parts.back().layer + 1; }
  int sides() const { return parts.back().side + 1; }

  /// Null if there is none of that name.
  const TensorSpec* find_tensor(std::string_view tensor_name) const;
  const AttributeSpec* find_attribute(std::string_view attribute_name) const;
  /// These throw Error, suggesting the nearest name.
  const TensorSpec& tensor(std::string_view tensor_name) const;
  const AttributeSpec& attribute(std::string_view attribute_name) const;

  /// Whether it is one of a trained model's own tensors, such as a weight or a bias.
  bool is_parameter(const TensorSpec& spec) const {
    return spec.role == Role::input && spec.rows == Rows::shared && !spec.integer() &&
           spec.name != stream_state;
  }

  /// `attributes`, then `extra_attributes`.
  std::vector<AttributeSpec> all_attributes() const;
  Attributes default_attributes() const;
  /// The sizes that attributes decide.
  Sizes sizes_from(const Attributes& values) const;
  /// Of a recurrent layer: its first input that has a row for each step.
  const TensorSpec& ragged_input() const;
  /// Null if the library lacks the layer, or is Paddle.
  const LayerConvention* find_convention(Convention convention) const;
  /// The symbols that count columns, as opposed to rows and sequences: "D", or "MK".
  std::string width_symbols() const;
  Shape shape_of(const TensorSpec& spec, const Sizes& sizes) const;
};

const std::vector<const Layer*>& all_layers();
/// In any letter case. Throws Error, suggesting the nearest name.
const Layer& layer_named(std::string_view name);

}  // namespace seqparity
