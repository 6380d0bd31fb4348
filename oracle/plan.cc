#include "oracle/plan.h"

#include <algorithm>

#include "oracle/rules.h"

namespace seqparity::oracle {
namespace {

/// y * (1 - y) or 1 - y * y, multiplied out.
constexpr int kRoundingsOfSlope = 3;

bool has_parameter(const Graph& graph, const Node& node) {
  return std::any_of(node.operands.begin(), node.operands.end(),
                     [&](NodeId id) { return graph[id].op == Op::parameter; });
}

/// The laziest form in which a node can be held, if all that reads it allows.
Holding laziest_holding(const Graph& graph, const Node& node) {
  switch (node.op) {
    case Op::multiply:
      return has_parameter(graph, node) ? Holding::balls : Holding::formulas;
    case Op::subtract:
    case Op::complement:
    case Op::slope:
      return Holding::formulas;
    case Op::block:
      return graph[node.operands[0]].op == Op::product ? Holding::terms : Holding::balls;
    case Op::parameter:
    case Op::product:
    case Op::sum:
    case Op::carried:
    case Op::outer_gradient:
      return Holding::terms;
    default:
      return Holding::balls;
  }
}

/// Whether a node can take an operand in its laziest form.
bool takes_lazily(const Graph& graph, const Node& reader, std::size_t slot) {
  const Node& operand = graph[reader.operands[slot]];
  if (reader.backward != operand.backward) return false;
  if (laziest_holding(graph, operand) == Holding::terms)
    return (reader.op == Op::sum && operand.op != Op::sum) ||
           (reader.op == Op::block && operand.op == Op::product);
  if (reader.op == Op::chain) {
    const Activation kind = reader.function.kind;
    return slot == 0 && kind != Activation::softmax && kind != Activation::sequence_softmax;
  }
  return (reader.op == Op::multiply && !has_parameter(graph, reader)) ||
         (reader.op == Op::add && operand.op == Op::multiply) || (reader.op == Op::narrowed && slot == 1);
}

/// A kernel may store a state, and compute these from it again in backward.
bool follows_from_state(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.op == Op::updated ||
         ((node.op == Op::activate || node.op == Op::clip) && follows_from_state(graph, node.operands[0]));
}

}  // namespace

Plan::Plan(const Graph& graph, const Case& subject, const std::vector<const Output*>& outputs,
           const std::vector<const Gradient*>& gradients, bool with_backward)
    : nodes(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) nodes[id].holding = laziest_holding(graph, graph[id]);
  const auto read = [&](NodeId id, bool lazily) {
    nodes[id].read = true;
    if (!lazily) nodes[id].holding = Holding::balls;
    return id;
  };
  const auto is_terms = [&](NodeId id) {
    return graph[id].backward && laziest_holding(graph, graph[id]) == Holding::terms;
  };

  std::vector<NodeId> backward_roots;
  for (const State& state : graph.states) {
    if (with_backward && state.carry >= 0) backward_roots.push_back(read(state.carry, is_terms(state.carry)));
  }
  for (const Gradient* gradient : gradients) {
    backward_roots.push_back(
        read(gradient->value, gradient->kind == Gradient::Kind::rows && is_terms(gradient->value)));
    if (gradient->left >= 0) backward_roots.push_back(read(gradient->left, false));
  }

  std::vector<NodeId> roots = graph.updated_states();
  for (const Output* output : outputs) {
    for (const NodeId part : output->parts)
      roots.push_back(graph[part].op == Op::updated ? part : read(part, false));
  }
  const auto add_to_backward = [&](const auto& self, NodeId id) -> void {
    const Node& node = graph[id];
    if (std::find(backward.begin(), backward.end(), id) != backward.end()) return;
    if (!node.backward) {
      const bool is_view = node.op == Op::block && graph[node.operands[0]].op != Op::product;
      nodes[id].kept = !is_view && (!subject.layer->recurrent ||
                                    !(node.operands.empty() || follows_from_state(graph, id)));
      if (nodes[id].kept) roots.push_back(id);
      if (!nodes[id].kept && node.op != Op::updated && !node.operands.empty())
        self(self, read(node.operands[0], false));
    }
    backward.push_back(id);
  };
  for (const NodeId id : evaluation_order(graph, backward_roots, true)) add_to_backward(add_to_backward, id);
  forward = evaluation_order(graph, roots, false);

  for (const std::vector<NodeId>* order : {&forward, &backward}) {
    for (const NodeId id : *order) {
      for (std::size_t slot = 0; slot < graph[id].operands.size(); ++slot)
        read(graph[id].operands[slot], takes_lazily(graph, graph[id], slot));
    }
  }
  for (const std::vector<NodeId>* order : {&forward, &backward}) {
    for (const NodeId id : *order) {
      const Node& node = graph[id];
      NodePlan& plan = nodes[id];
      int fused = 0;
      plan.optional = node.op != Op::joined &&
                      (node.op != Op::rows || subject.layer->tensor(node.tensor).content == Content::state);
      for (const NodeId operand : node.operands) {
        const int own = nodes[operand].holding == Holding::formulas ? nodes[operand].roundings : 0;
        fused = node.op == Op::add ? std::max(fused, own) : fused + own;
        plan.optional = plan.optional && nodes[operand].optional;
      }
      plan.roundings = std::clamp(node.op == Op::slope ? kRoundingsOfSlope : fused + 1, node.least_roundings,
                                  Rules::kMostRoundings);
      plan.absent = (node.op == Op::rows || node.op == Op::parameter) && subject.find(node.tensor) == nullptr;
    }
  }
}

}  // namespace seqparity::oracle
