#pragma once

#include <map>
#include <optional>

#include "core/sequence_to_batch.h"
#include "oracle/derivation.h"
#include "oracle/product.h"

// What the bounds of gru and lstm share. Both walk the batch step by step, over the live sequences by rank.

namespace seqparity::oracle {

class Steps {
 public:
  explicit Steps(const Case& subject);

  Index count() const { return layout_.steps(); }
  Index sequences() const { return std::ssize(layout_.batch_order); }
  Index live(Index step) const { return layout_.live(step); }
  Index sequence(Index rank) const { return layout_.batch_order[rank]; }
  Index length(Index rank) const { return offsets_[sequence(rank) + 1] - offsets_[sequence(rank)]; }
  Index batch_row(Index step, Index rank) const { return layout_.batch_offsets[step] + rank; }
  Index row(Index step, Index rank) const { return layout_.batch_rows[batch_row(step, rank)]; }

 private:
  std::vector<Index> offsets_;
  BatchLayout layout_;
};

/// A state as the next step sees it: the kernel's own rows if it shows them, and else the carried balls.
class State {
 public:
  /// `rows` names the tensor that would show it, and `initial` the one that it starts from.
  State(const Derivation& derivation, const Steps& steps, std::string_view rows, std::string_view initial);

  /// Anchors on a tensor in batch order if the usual one is not shown.
  void also_shown_by(const Source& batch_rows);
  bool visible() const { return static_cast<bool>(shown_); }

  /// After `step`; step -1 gives the initial state.
  Ball at(Index step, Index rank, Index column) const;
  /// For all sequences that are live at `step`, the state before it.
  Balls before(Index step) const;
  /// The derived value. A visible state needs it only in place of a NaN or infinity that should not be there,
  /// which would otherwise make all that follows unknown, and so excuse itself.
  void carry(Index step, Index rank, Index column, const Ball& value);
  /// Fills in the bound on the final state, if it was asked for.
  void bound_final(Balls* final_state) const;

 private:
  const Rules& rules_;
  const Steps& steps_;
  Index width_;
  Source shown_, initial_;
  bool batch_order_ = false;
  Balls carried_;
  std::map<Index, Ball> stand_ins_;  ///< By flat position in batch order.
};

/// A weight's gradient, transpose(left) @ right over all rows, fed a step at a time.
class WeightGradient {
 public:
  /// It is the matrix that starts at the flat position `first` of the tensor `name`.
  WeightGradient(Derivation& derivation, std::string_view name, Index rows, Index columns, Index first = 0);

  /// Uses the columns of `right` from `first_column` on.
  void add(const Balls& left, const Balls& right, Index first_column = 0);
  void finish(Index stores);

 private:
  void flush();

  Derivation& derivation_;
  Balls* bound_;
  Source initial_;
  Index rows_, columns_, first_;
  std::optional<Product> product_;
  std::vector<Ball> left_, right_;  ///< Rows that wait until there are enough for an efficient product.
};

/// A gradient that is the sum of rows, such as a bias's.
class RowSum {
 public:
  RowSum(Derivation& derivation, std::string_view name);

  void add(Index column, const Ball& term) {
    if (bound_ != nullptr) derivation_.rules.add(sums_[column], term);
  }
  void finish(Index stores);

 private:
  Derivation& derivation_;
  Balls* bound_;
  Source initial_;
  std::vector<Sum> sums_;
};

/// The gradient carried to each sequence's state, by rank. It starts as the final state's upstream gradient.
Grid<Sum> initial_carry(const Derivation& derivation, const Steps& steps, std::string_view upstream);
/// After the last backward step the carry is the initial state's gradient.
void bound_initial_state(Derivation& derivation, const Steps& steps, const Grid<Sum>& carry,
                         std::string_view name);

/// How many times a narrow kernel may store a gradient that sums over rows.
Index stores_of(const Derivation& derivation, const Steps& steps);

}  // namespace seqparity::oracle
