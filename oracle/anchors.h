#pragma once

#include <map>
#include <vector>

#include "cases/steps.h"
#include "oracle/derivation.h"

namespace seqparity::oracle {

// Where the bound starts again from what the kernel shows, so that errors do not compound.

/// A state as the next step sees it: the kernel's own rows if it shows them, and else the carried balls.
class AnchoredState {
 public:
  AnchoredState(const Derivation& derivation, const Steps& steps, const Graph& graph, const State& state);

  /// The output that shows it; empty if none does.
  const std::string& anchor() const { return anchor_; }
  bool visible() const { return static_cast<bool>(shown_); }

  /// After `step`; step -1 gives the initial state.
  Ball at(Index step, Index rank, Index column) const;
  void read(Index step, Index rank, Ball* row) const;
  /// The derived value. A visible state needs it only in place of a NaN or infinity that should not be there,
  /// which would otherwise make all that follows unknown, and so excuse itself.
  void carry(Index step, Index rank, Index column, const Ball& value);

 private:
  Ball before_grid(Index step, Index rank, Index column) const;
  Index shown_row(Index step, Index rank) const {
    return batch_order_ ? steps_.batch_row(step, rank) : steps_.row(step, rank);
  }

  const Rules& rules_;
  const Steps& steps_;
  Index width_;
  std::string anchor_;
  Source shown_, initial_;
  bool batch_order_ = false;
  Balls carried_;
  std::map<Index, Ball> stand_ins_;  ///< By flat position in batch order.
};

/// The gates' gradients, where the gradient of a recurrence's input shows them: it is returned, and any input
/// weight is a signed permutation.
class ShownGradients {
 public:
  explicit ShownGradients(const Derivation& derivation);

  bool visible() const { return !sources_.empty(); }
  /// As later work sees one: the kernel's own if it shows, else the `derived` ball.
  Ball at(Index row, Index column, const Ball& derived) const;

 private:
  const Rules& rules_;
  Source shown_, initial_;
  /// For each gate column: its column of the input, and a sign.
  std::vector<std::pair<Index, double>> sources_;
};

}  // namespace seqparity::oracle
