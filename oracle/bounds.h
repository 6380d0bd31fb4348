#pragma once

#include <map>
#include <string>

#include "cases/case.h"
#include "layers/graph.h"
#include "oracle/ball.h"
#include "oracle/contract.h"

namespace seqparity::oracle {

/// Where the elements of one returned tensor must lie.
struct Bound {
  Balls balls;
  /// For rows that are zero by cancellation for every input: the size of what cancels. Empty, or one a row.
  std::vector<double> cancelled;
};

struct Bounds {
  std::map<std::string, Bound, std::less<>> tensors;
};

/// Bounds for the real-valued tensors in `names`. Each step starts from the kernel's own values in `anchors`,
/// as far as they show; with no anchors, the balls are carried end to end. The case must be valid.
Bounds bounds_for(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                  const Contract& contract, bool likely = false);
/// The same for other equations over the case's tensors. They need a backward pass only if a gradient is
/// named.
Bounds bounds_for(const Graph& graph, const Case& subject, const std::vector<std::string>& names,
                  const Result& anchors, const Contract& contract, bool likely = false);

}  // namespace seqparity::oracle
