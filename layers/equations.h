#pragma once

#include <initializer_list>

#include "layers/graph.h"

namespace seqparity {

/// One value for each row of a step.
struct Value {
  Graph* graph = nullptr;
  NodeId id = -1;
};

/// Rounded as one formula with the products in it. Terms that share an accumulator are a sum().
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value exp(Value a);
Value rsqrt(Value a);
/// The same value, through which no gradient passes.
Value frozen(Value a);
/// These set the value's Precision.
Value wide(Value value);
Value as_state(Value value);
Value sum(const std::vector<Value>& terms);
/// (1 - share) * from + share * to
Value blend(Value from, Value to, Value share);
Value product(Value rows, const WeightView& weight);
/// Element i * K + j of each row is a[i] * b[j], where b has K columns.
Value outer(Value a, Value b);
/// `count` equal blocks of columns.
std::vector<Value> blocks(Value whole, Index count);

/// What a layer's description states its forward pass with. Tensors and attributes go by their names.
class Equations {
 public:
  Equations(const Layer& layer, const Attributes& of, const Sizes& sizes, Graph& graph)
      : attributes(of), layer_(layer), sizes_(sizes), graph_(graph) {}

  const Attributes& attributes;
  /// Small letters count the steps of a chunk.
  Index size(char symbol) const { return symbol >= 'a' ? graph_.chunk : sizes_[symbol]; }
  bool has_size(char symbol) const { return sizes_.known(symbol); }

  /// Whether the case has an input that switches a part of the equations on.
  bool has(std::string_view tensor) const { return sizes_.has(layer_.tensor(tensor)); }

  /// As wide as `like`, or else one element. Findings call it by the name of its `attribute`.
  Value constant(double number, Value like = {}, std::string_view attribute = "");
  Value ones(char axis) { return add({.width = size(axis), .number = 1}); }
  /// A constant array along some axes, given by flat position.
  Value table(std::string_view axes, const std::function<double(Index)>& element);
  /// See Contraction. The letters are sizes.
  Value einsum(std::string_view subscripts, Value a, Value b);
  /// The inverse of 1 - lower, for strictly lower triangular matrices along the last two axes.
  Value inverse(const std::string& axes, Value lower);

  Value rows(std::string_view tensor);
  /// Each sequence's rows of one tensor, followed by those of the other.
  Value joined(std::string_view first, std::string_view second);
  /// The rows of `input`, times `input_weight` if the case has one, in its blocks.
  std::vector<Value> input();
  /// A vector that every row shares, in its blocks.
  std::vector<Value> parameter(std::string_view tensor);
  WeightView weight(std::string_view tensor) const;
  /// A matrix that lies in a flat tensor from `first` on.
  static WeightView weight(std::string_view tensor, Index rows, Index columns, Index first);
  /// A state before this step. It starts as the input `initial`, and ends in the output `final`.
  Value state(std::string_view name, std::string_view initial, std::string_view final);

  /// The function that an attribute names, after `clip` if that is set.
  Value activate(std::string_view attribute, Value argument);
  /// Makes it an equation that findings can name.
  Value named(std::string_view name, Value value);
  /// Gives a state its next value. Later equations, and outputs, must read what this returns.
  Value update(Value state, Value next);
  /// Does nothing if the layer has no such tensor.
  void output(std::string_view tensor, const std::vector<Value>& parts);

 private:
  Value add(Node node) { return {&graph_, graph_.add(std::move(node))}; }
  Shape shape_of(std::string_view tensor) const { return layer_.shape_of(layer_.tensor(tensor), sizes_); }

  const Layer& layer_;
  const Sizes& sizes_;
  Graph& graph_;
};

}  // namespace seqparity
