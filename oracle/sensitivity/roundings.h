#pragma once

#include "layers/graph.h"
#include "oracle/contract.h"

// A layer that hides its state is computed in the accumulators' type. A narrower type only rounds certain
// values on the way, and these become nodes of their own.

namespace seqparity::oracle {

/// That of a value which a contract names as `narrowed`.
inline constexpr double kNarrowedRoundoff = 0x1p-8;

/// As tensor cores compute them.
bool is_matrix_product(const Graph& graph, const Node& node);

/// What is left of a contract without those roundings.
Contract inside_accumulators(Contract contract);

/// The same equations with an Op::rounded wherever the contract allows one: after each value that need not be
/// wide, and before each operand of a matrix product.
Graph with_roundings(Graph graph, const Contract& contract);

}  // namespace seqparity::oracle
