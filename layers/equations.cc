#include "layers/equations.h"

#include <algorithm>

namespace seqparity {
namespace {

Value apply(Op op, const std::vector<Value>& operands) {
  std::vector<NodeId> ids;
  ids.reserve(operands.size());
  for (const Value& operand : operands) ids.push_back(operand.id);
  Graph* graph = operands.front().graph;
  return {graph, graph->add(op, std::move(ids))};
}

Node& node_of(Value value) { return (*value.graph)[value.id]; }

Index block_count(const TensorSpec& spec) { return std::max<Index>(std::ssize(spec.blocks), 1); }

}  // namespace

Value operator+(Value a, Value b) { return apply(Op::add, {a, b}); }
Value operator-(Value a, Value b) { return apply(Op::subtract, {a, b}); }
Value operator*(Value a, Value b) { return apply(Op::multiply, {a, b}); }
Value exp(Value a) { return apply(Op::exp, {a}); }
Value rsqrt(Value a) { return apply(Op::rsqrt, {a}); }

Value frozen(Value a) { return apply(Op::frozen, {a}); }

Value wide(Value value) {
  node_of(value).precision = Precision::wide;
  return value;
}

Value as_state(Value value) {
  node_of(value).precision = Precision::state;
  return value;
}

Value sum(const std::vector<Value>& terms) { return apply(Op::sum, terms); }
Value blend(Value from, Value to, Value share) { return apply(Op::blend, {from, to, share}); }

Value product(Value rows, const WeightView& weight) {
  const Value result = apply(Op::product, {rows});
  node_of(result).width = weight.columns;
  node_of(result).weight = weight;
  return result;
}

Value outer(Value a, Value b) {
  const Value result = apply(Op::outer, {a, b});
  node_of(result).width *= node_of(b).width;
  return result;
}

std::vector<Value> blocks(Value whole, Index count) {
  std::vector<Value> parts;
  for (Index k = 0; k < count; ++k) {
    Node& part = node_of(parts.emplace_back(apply(Op::block, {whole})));
    part.width /= count;
    part.first = k * part.width;
  }
  return parts;
}

Value Equations::constant(double number, Value like, std::string_view attribute) {
  return add({.width = like.id >= 0 ? graph_[like.id].width : 1,
              .number = number,
              .attribute = std::string(attribute)});
}

Value Equations::table(std::string_view axes, const std::function<double(Index)>& element) {
  Node node{.width = 1};
  for (const char axis : axes) node.width *= size(axis);
  for (Index at = 0; at < node.width; ++at) node.table.push_back(element(at));
  return add(std::move(node));
}

Value Equations::einsum(std::string_view subscripts, Value a, Value b) {
  const Contraction contraction(subscripts, [this](char axis) { return size(axis); });
  return add({.op = Op::contraction,
              .width = contraction.width(2),
              .operands = {a.id, b.id},
              .contraction = contraction});
}

Value Equations::inverse(const std::string& axes, Value lower) {
  const Value result = apply(Op::inverse, {lower});
  const std::string batch = axes.substr(0, axes.size() - 2);
  node_of(result).first = size(axes.back());
  // The product of two such matrices, which backward needs.
  node_of(result).contraction = {batch + "tm," + batch + "ms->" + batch + "ts",
                                 [this](char axis) { return size(axis); }};
  return result;
}

Value Equations::rows(std::string_view tensor) {
  return add({.op = Op::rows,
              .width = graph_.chunk * shape_of(tensor).back(),
              .tensor = std::string(tensor),
              .precision = layer_.tensor(tensor).wide ? Precision::wide : Precision::stored});
}

Value Equations::joined(std::string_view first, std::string_view second) {
  return add({.op = Op::joined,
              .width = shape_of(first).back(),
              .tensor = std::string(first),
              .second_tensor = std::string(second)});
}

std::vector<Value> Equations::input() {
  const Value given = rows("input");
  return blocks(has_size('I') ? product(given, weight("input_weight")) : given,
                block_count(layer_.tensor("input")));
}

std::vector<Value> Equations::parameter(std::string_view tensor) {
  const Index count = block_count(layer_.tensor(tensor));
  const Index width = shape_of(tensor).back() / count;
  std::vector<Value> parts;
  parts.reserve(count);
  for (Index k = 0; k < count; ++k)
    parts.push_back(
        add({.op = Op::parameter, .width = width, .tensor = std::string(tensor), .first = k * width}));
  return parts;
}

WeightView Equations::weight(std::string_view tensor) const {
  const Shape shape = shape_of(tensor);
  return weight(tensor, shape[0], shape[1], 0);
}

WeightView Equations::weight(std::string_view tensor, Index rows, Index columns, Index first) {
  return {std::string(tensor), rows, columns, first, columns};
}

Value Equations::state(std::string_view name, std::string_view initial, std::string_view final) {
  const Value value = add({.op = Op::previous,
                           .width = shape_of(initial).back(),
                           .precision = layer_.tensor(initial).wide ? Precision::state : Precision::stored,
                           .state = static_cast<int>(graph_.states.size())});
  graph_.states.push_back({std::string(name), std::string(initial), std::string(final), value.id});
  return value;
}

Value Equations::activate(std::string_view attribute, Value argument) {
  if (attributes.clip) {
    argument = apply(Op::clip, {argument});
    node_of(argument).number = *attributes.clip;
  }
  const Value result = apply(Op::activate, {argument});
  node_of(result).function = attributes.function(attribute);
  node_of(result).attribute = attribute;
  return result;
}

Value Equations::named(std::string_view name, Value value) {
  graph_[value.id].name = graph_[value.id].site = name;
  return value;
}

Value Equations::update(Value state, Value next) {
  const int index = graph_[state.id].state;
  const Value result = apply(Op::updated, {named(graph_.states[index].name, next)});
  graph_[result.id].state = index;
  graph_[result.id].precision = graph_[state.id].precision;
  graph_.states[index].updated = result.id;
  return result;
}

void Equations::output(std::string_view tensor, const std::vector<Value>& parts) {
  if (layer_.find_tensor(tensor) == nullptr) return;
  Output& added = graph_.outputs.emplace_back(Output{std::string(tensor)});
  for (const Value& part : parts) added.parts.push_back(part.id);
}

}  // namespace seqparity
