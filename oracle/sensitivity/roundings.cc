#include "oracle/sensitivity/roundings.h"

#include <algorithm>

namespace seqparity::oracle {
namespace {

bool has_constant_operand(const Graph& graph, const Node& node) {
  return std::any_of(node.operands.begin(), node.operands.end(),
                     [&](NodeId operand) { return graph[operand].op == Op::constant; });
}

/// Whether it only selects or repeats the elements of one value, or negates them.
bool only_hands_on(const Graph& graph, const Node& node) {
  if (node.op == Op::multiply)
    return graph[node.operands[1]].op == Op::constant && graph[node.operands[1]].number == -1;
  if (node.op == Op::contraction) return !node.contraction.sums() && has_constant_operand(graph, node);
  return node.op == Op::updated || node.op == Op::frozen || (node.op == Op::sum && node.operands.size() == 1);
}

/// Whether a value has no rounding of its own that a product could count on. That is so of an input too, into
/// which a kernel may fold a factor.
bool is_unrounded(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.precision != Precision::stored || node.op == Op::rows) return true;
  return only_hands_on(graph, node) &&
         is_unrounded(graph, node.operands[graph[node.operands[0]].op == Op::constant ? 1 : 0]);
}

bool may_be_stored(const Graph& graph, const Node& node, const Contract& contract) {
  const bool is_computed = node.op == Op::rows || (!node.operands.empty() && !only_hands_on(graph, node));
  return is_computed && contract.narrow() && (node.precision == Precision::stored || !contract.fused);
}

}  // namespace

bool is_matrix_product(const Graph& graph, const Node& node) {
  return node.op == Op::contraction && !node.contraction.only_scales() && !has_constant_operand(graph, node);
}

Contract inside_accumulators(Contract contract) {
  contract.operand = 0;
  if (!contract.narrow()) return contract;
  Contract wide = parse_contract("float32");
  wide.acc = wide.elem = contract.acc;
  wide.act = contract.act;
  return wide;
}

Graph with_roundings(Graph graph, const Contract& contract) {
  const Graph plain = graph;
  const auto rounded = [&](NodeId id, double roundoff) {
    return Node{.op = Op::rounded,
                .width = graph[id].width,
                .operands = {id},
                .number = roundoff,
                .backward = graph[id].backward};
  };
  for (NodeId id = 0; id < plain.size(); ++id) {
    const Node& node = plain[id];
    const bool is_product = is_matrix_product(plain, node);
    for (std::size_t slot = 0; is_product && slot < 2; ++slot) {
      const double roundoff =
          contract.narrow() && is_unrounded(plain, node.operands[slot]) ? contract.elem : contract.operand;
      if (roundoff == 0) continue;
      const NodeId operand = graph.add(rounded(node.operands[slot], roundoff));
      graph[id].operands[slot] = operand;
    }
    const bool is_narrowed = !contract.narrowed.empty() && node.site == contract.narrowed;
    if (!is_narrowed && !may_be_stored(plain, node, contract)) continue;
    // The rounding takes the value's place, so that all its readers get it.
    const NodeId moved = graph.add(graph[id]);
    graph[id] = rounded(moved, is_narrowed ? kNarrowedRoundoff : contract.elem);
  }
  return graph;
}

}  // namespace seqparity::oracle
