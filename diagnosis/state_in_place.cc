#include "core/text.h"
#include "diagnosis/edits.h"
#include "diagnosis/hypotheses.h"

namespace seqparity::diagnosis {
namespace {

/// The products that read the state: as it is, or times a gate.
std::vector<NodeId> products_of(const Graph& graph, const State& state) {
  std::vector<NodeId> products;
  for (const NodeId id : evaluation_order(graph, {state.updated}, false)) {
    if (graph[id].op != Op::product || graph[id].weight.columns % graph[id].weight.rows != 0) continue;
    const NodeId rows = graph[id].operands[0];
    if (rows == state.previous ||
        (graph[rows].op == Op::multiply && graph[rows].operands[1] == state.previous))
      products.push_back(id);
  }
  return products;
}

/// Each tile of a product's columns reads the state's new values for the tiles before it.
void read_in_place(Graph& graph, NodeId product, const State& state, Index tile) {
  const NodeId old_part = detach(graph, product);
  graph[old_part].weight.tile = tile;
  Node new_part = graph[old_part];
  new_part.weight.earlier = true;
  const NodeId returned =
      graph.add({.op = Op::returned, .width = graph[state.previous].width, .tensor = state.name});
  NodeId& rows = new_part.operands[0];
  rows = rows == state.previous ? returned : graph.add(Op::multiply, {graph[rows].operands[0], returned});
  const NodeId added = graph.add(new_part);
  graph[product].operands.push_back(added);
}

}  // namespace

void try_state_in_place(Failure& failure) {
  if (!failure.open("state_in_place") || !failure.failed_forward()) return;
  for (const State& state : failure.graph.states) {
    const std::vector<NodeId> products = products_of(failure.graph, state);
    const Index width = failure.graph[state.previous].width;
    for (Index tile = 1; tile < width && failure.result.contains(state.name); tile *= 2) {
      for (unsigned chosen = (1U << products.size()) - 1; chosen > 0; --chosen) {
        Graph edited = failure.graph;
        for (std::size_t k = 0; k < products.size(); ++k) {
          if ((chosen >> k & 1) != 0) read_in_place(edited, products[k], state, tile);
        }
        if (!failure.fits(edited)) continue;
        return failure.accept({"state_in_place",
                               text("it overwrites ", state.name, " in place",
                                    tile > 1 ? text(", ", tile, " columns at a time") : "",
                                    ": later columns read values that this step has already replaced"),
                               state.name});
      }
    }
  }
}

}  // namespace seqparity::diagnosis
