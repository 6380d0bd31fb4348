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
  return node.op == Op::updated || (node.op == Op::sum && node.operands.size() == 1);
}

bool may_be_stored(const Graph& graph, const Node& node, const Contract& contract) {
  const bool is_computed = node.op == Op::rows || (!node.operands.empty() && !only_hands_on(graph, node));
  return is_computed && contract.narrow() && (node.precision == Precision::stored || !contract.fused);
}

}  // namespace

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
    const bool is_product =
        node.op == Op::contraction && !node.contraction.only_scales() && !has_constant_operand(plain, node);
    for (std::size_t slot = 0; is_product && slot < 2; ++slot) {
      const bool is_wide = plain[node.operands[slot]].precision != Precision::stored;
      const double roundoff = contract.narrow() && is_wide ? contract.elem : contract.operand;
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
