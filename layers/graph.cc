#include "layers/graph.h"

#include <algorithm>

#include "layers/equations.h"

namespace seqparity {

NodeId Graph::add(Node node) {
  nodes.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::add(Op op, std::vector<NodeId> operands) {
  const bool backward =
      std::any_of(operands.begin(), operands.end(), [&](NodeId id) { return nodes[id].backward; });
  const Index width = nodes[operands.front()].width;
  return add({.op = op, .width = width, .operands = std::move(operands), .backward = backward});
}

std::vector<NodeId> Graph::updated_states() const {
  std::vector<NodeId> ids;
  ids.reserve(states.size());
  for (const State& state : states) ids.push_back(state.updated);
  return ids;
}

const Output* Graph::find_output(std::string_view tensor) const {
  for (const Output& output : outputs) {
    if (output.tensor == tensor) return &output;
  }
  return nullptr;
}

Graph forward_graph(const Layer& layer, const Attributes& attributes, const Sizes& sizes) {
  constexpr std::size_t kUsualNodes = 96;
  Graph graph;
  graph.nodes.reserve(kUsualNodes);
  Equations equations(layer.cell(), attributes, sizes, graph);
  layer.equations(equations);
  return graph;
}

Graph chunk_graph(const Layer& layer, const Attributes& attributes, const Sizes& sizes, Index chunk) {
  Graph graph{.chunk = chunk};
  Equations equations(layer, attributes, sizes, graph);
  layer.chunk_equations(equations);
  return graph;
}

std::vector<NodeId> evaluation_order(const Graph& graph, const std::vector<NodeId>& roots, bool backward) {
  std::vector<NodeId> order;
  order.reserve(graph.size());
  std::vector<char> listed(graph.size());
  const auto visit = [&](const auto& self, NodeId id) -> void {
    if (listed[id] != 0) return;
    listed[id] = 1;
    if (graph[id].backward || !backward) {
      for (const NodeId operand : graph[id].operands) self(self, operand);
    }
    order.push_back(id);
  };
  for (const NodeId root : roots) visit(visit, root);
  return order;
}

}  // namespace seqparity
