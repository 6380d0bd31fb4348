#pragma once

#include <vector>

#include "cases/case.h"
#include "layers/graph.h"

namespace seqparity::oracle {

/// In what form a node's value is held. That follows from what reads it, and decides where a kernel may
/// round.
enum class Holding : std::uint8_t {
  balls,
  formulas,  ///< Not rounded yet: all that reads it is part of the same formula, in any factoring.
  terms,     ///< Not summed yet: all that reads it may add it in a larger accumulator, in any order.
};

struct NodePlan {
  Holding holding = Holding::balls;
  int roundings = 0;      ///< Of the formula that ends here: the most that any of its monomials can meet.
  bool read = false;      ///< By another node or by a result.
  bool kept = false;      ///< Backward reads what forward made of it.
  bool absent = false;    ///< It is a tensor that the case lacks.
  bool optional = false;  ///< It depends only on states and parameters, so a kernel may know it to be zero.
};

/// What has to be evaluated for the bounds on some of a graph's results.
struct Plan {
  Plan(const Graph& graph, const Case& subject, const std::vector<const Output*>& outputs,
       const std::vector<const Gradient*>& gradients, bool with_backward);

  std::vector<NodePlan> nodes;
  std::vector<NodeId> forward;
  /// With the forward nodes that it reads, of which those that are not kept are evaluated again.
  std::vector<NodeId> backward;
};

}  // namespace seqparity::oracle
