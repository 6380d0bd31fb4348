#pragma once

#include <memory>
#include <mutex>

#include "oracle/sensitivity/linearisation.h"

namespace seqparity::oracle {

/// A case's Linearisation. Where a layer hides its state, that is too large to keep whole, so each head of
/// each sequence has one of its own, for as long as it is needed.
class Slices {
 public:
  /// As for Linearisation. With other `equations`, a sequence's heads stay together.
  Slices(const Case& subject, const Result& result, const Contract& contract, const Graph* equations,
         Progress progress, int threads = 1);

  /// About how many bytes it needs on each thread, with probes.
  static double memory(const Case& subject, const Contract& contract, const Graph* equations = nullptr);

  /// As in Linearisation. The elements of a slice that may hold a NaN or overflow have an infinite variance.
  Estimates estimates();
  Allowance allowance(const Probes& probes, const Estimates& estimates);
  std::optional<Index> judgeable_steps() const { return whole_ ? whole_->judgeable_steps() : std::nullopt; }

 private:
  const Graph& graph_of(const Case& slice);
  /// Both arguments must outlive it.
  std::pair<std::unique_ptr<Linearisation>, Estimates> linearised(const Case& slice, const Result& result);
  void in_parallel(Index count, const std::function<void(Index)>& work);

  const Case& subject_;
  const Result& result_;
  const Contract& contract_;
  const Graph* equations_;
  Progress progress_;
  int threads_;
  std::mutex graphs_mutex_;
  std::map<Index, Graph> graphs_;         ///< By their chunk.
  std::unique_ptr<Linearisation> whole_;  ///< Null if the case is sliced.
};

}  // namespace seqparity::oracle
