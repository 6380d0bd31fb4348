#pragma once

#include <string>
#include <vector>

#include "layers/contraction.h"
#include "layers/layer.h"

namespace seqparity {

// A layer's equations for one case, as a graph over the rows of one step. Equations builds the forward pass,
// add_backward() derives the rest, and reference/ and oracle/ interpret it.

/// A position in Graph::nodes.
using NodeId = int;

/// The operands are a, b and c. All is elementwise unless it says otherwise.
enum class Op : std::uint8_t {
  // Leaves.
  constant,   ///< `number`, or `table` if that is not empty.
  rows,       ///< This step's rows of `tensor`: an input, or an upstream gradient. Zeros if it is absent.
  joined,     ///< Each sequence's rows of `tensor`, followed by those of `second_tensor`.
  parameter,  ///< The values of `tensor` from `first` on, in every row. Zeros if it is absent.
  previous,   ///< A state before this step.
  carried,    ///< The gradient of a state that later steps have handed back.
  returned,   ///< This step's rows of the output `tensor`, as the kernel returned them. Only for the bound.

  block,        ///< The columns of a from `first` on.
  concat,       ///< The operands side by side.
  product,      ///< The matrix product of a and `weight`, or its transpose.
  outer,        ///< Each element of a's row times each of b's.
  contraction,  ///< Of a and b.
  inverse,      ///< Of 1 - a, for each matrix of `first` by `first` in a. They are strictly lower triangular.
  sum,          ///< Of any number of terms, in one accumulator and in any order.
  add,          ///< a + b, where either may be a product that is fused into it.
  subtract,
  multiply,
  complement,  ///< 1 - a
  blend,       ///< (1 - c) * a + c * b, in any factoring.
  clip,        ///< a, limited to +- `number`.
  activate,    ///< `function` of a.
  exp,
  rsqrt,
  frozen,   ///< a, through which no gradient passes.
  rounded,  ///< Only for the bound: a, which a kernel may round with the unit roundoff `number`.
  updated,  ///< a, as the state that later work reads.

  // Only in backward.
  slope,           ///< The derivative of a basic `function` whose value is a.
  chain,           ///< a times the derivative of any `function` at b, where its value is c.
  inside,          ///< 1 where a is within +- `number`, and else 0.
  outer_gradient,  ///< Of a side of `outer`, from the result's a and the other side b. `transposed` for the
                   ///< second.
  shown,           ///< a, a gate's gradient, which the columns of `tensor` from `first` on may show.
  narrowed,        ///< a, of which c = a * b shows.
};

/// A matrix within a tensor: element (i, j) is at first + i * row_stride + j * column_stride.
struct WeightView {
  std::string tensor;
  Index rows = 0;
  Index columns = 0;
  Index first = 0;
  Index row_stride = 0;
  Index column_stride = 1;
  /// Only for the bound: if not 0, the view keeps part of each square block, and has zeros for the rest.
  /// Columns go in tiles of this size, and it keeps the rows before their tile if `earlier`, and else the
  /// others.
  Index tile = 0;
  bool earlier = false;

  Index at(Index i, Index j) const { return first + i * row_stride + j * column_stride; }
  bool keeps(Index i, Index j) const { return tile == 0 || (i < j % rows / tile * tile) == earlier; }
  bool operator==(const WeightView&) const = default;
};

/// Where a layer hides its state, what a kernel for 16-bit tensors must keep in float32.
enum class Precision : std::uint8_t {
  stored,  ///< Nothing: it may round the value to the tensors' type.
  wide,    ///< The value, except as an operand of a matrix product.
  state,   ///< Likewise its gradient.
};

struct Node {
  Op op = Op::constant;
  Index width = 0;
  std::vector<NodeId> operands;
  std::string name;  ///< Of the equation that it is the value of, if any.
  std::string site;  ///< With a name: what a finding calls that equation. A gradient has its value's.

  std::string tensor;
  std::string second_tensor;
  Index first = 0;
  double number = 0;
  ActivationFunction function;
  std::string attribute;  ///< The one that chose the function, or the constant.
  WeightView weight;
  Contraction contraction;
  std::vector<double> table;
  Precision precision = Precision::stored;
  bool transposed = false;
  int state = -1;  ///< For previous, carried and updated.
  /// Where a kernel may take a longer way to a product than its operands show: the fewest roundings to allow.
  int least_roundings = 0;
  bool backward = false;
};

/// What one step hands to the next.
struct State {
  std::string name;
  std::string initial;  ///< The tensor that it starts from. Zeros if that is absent.
  std::string final;    ///< The output that gets its last value.
  NodeId previous = -1;
  NodeId updated = -1;
  NodeId carry = -1;  ///< In backward: the gradient of `previous`, a sum.
};

/// An output whose rows are these values side by side.
struct Output {
  std::string tensor;
  std::vector<NodeId> parts;
};

/// A gradient, or a part of one.
struct Gradient {
  enum class Kind : std::uint8_t {
    rows,       ///< `value` itself.
    joined,     ///< Those rows of `value` that came from one side of a joined input.
    parameter,  ///< From `first` on, the sum of `value` over all rows.
    weight,     ///< In `weight`, transpose(left) @ value over all rows.
  };
  Kind kind = Kind::rows;
  std::string tensor;  ///< Such as "grad_bias".
  NodeId value = -1;
  NodeId left = -1;
  Index first = 0;
  WeightView weight;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<State> states;
  std::vector<Output> outputs;
  std::vector<Gradient> gradients;
  /// How many steps it takes at once. A row of a node then has that many rows of a tensor, side by side.
  Index chunk = 1;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  Node& operator[](NodeId id) { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  NodeId add(Node node);
  /// A node of its first operand's width, which is in backward if any operand is.
  NodeId add(Op op, std::vector<NodeId> operands);
  std::vector<NodeId> updated_states() const;
  /// Null if there is none.
  const Output* find_output(std::string_view tensor) const;
};

/// The forward pass of a valid case with these sizes. Of a network, that of its first part.
Graph forward_graph(const Layer& layer, const Attributes& attributes, const Sizes& sizes);
/// The same from the layer's chunk_equations, for a single sequence. Zeros fill up its last chunk.
Graph chunk_graph(const Layer& layer, const Attributes& attributes, const Sizes& sizes, Index chunk);

/// Adds the backward pass: the gradient of each input, given an upstream gradient for each output of the
/// layer.
void add_backward(Graph& graph, const Layer& layer);

/// The nodes that `roots` depend on within a step, each after its operands. In backward, the walk ends at the
/// forward nodes that it meets, and lists them.
std::vector<NodeId> evaluation_order(const Graph& graph, const std::vector<NodeId>& roots, bool backward);

}  // namespace seqparity
