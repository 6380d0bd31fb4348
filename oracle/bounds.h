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

/// Inputs that are only known to lie in balls, by name. The case's own tensors then give just their shapes.
using InexactInputs = std::map<std::string, const Balls*, std::less<>>;

/// Bounds for the real-valued tensors in `names`. Each step starts from the kernel's own values in `anchors`,
/// as far as they show; with no anchors, the balls are carried end to end. The case must be valid. A layer
/// that hides its state gets wide_sensitivity_bounds().
Bounds bounds_for(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                  const Contract& contract, bool likely = false);
/// The same for other equations over a single layer's tensors. They need a backward pass only if a gradient
/// is named.
Bounds bounds_for(const Graph& graph, const Case& subject, const std::vector<std::string>& names,
                  const Result& anchors, const Contract& contract, bool likely = false,
                  const InexactInputs& inexact = {});
/// What bounds_for() does with a network. Only the last layer's rows can be anchors.
Bounds network_bounds(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                      const Contract& contract, bool likely);

/// While it lives, the judge's products run on so many threads, and its underflows are flushed to zero: radii
/// near float64's `tiny` make subnormal products, which x86 computes a hundred times more slowly.
/// Rules::tiny() covers the loss.
class JudgingScope {
 public:
  explicit JudgingScope(int threads = 1);
  ~JudgingScope();
  JudgingScope(const JudgingScope&) = delete;
  JudgingScope& operator=(const JudgingScope&) = delete;

 private:
  [[maybe_unused]] unsigned flushing_before_ = 0;
};

}  // namespace seqparity::oracle
