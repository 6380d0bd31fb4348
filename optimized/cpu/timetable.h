#pragma once

#include <span>
#include <vector>

#include "optimized/cpu/grid.h"

namespace seqparity::optimized {

/// Consecutive steps of one sequence, counted in the order of computation.
struct Leg {
  Index sequence = 0;
  Range steps;
};

/// Which rows are computed together. A slot is one row of every step's matrix product, and runs its legs back
/// to back. A group is a run of slots with a product of its own, the busiest slot first. A sequence in two
/// legs starts at the beginning of one slot, and goes on at the end of the slot before it, which may be in
/// the group before. Empty sequences have no leg.
class Timetable {
 public:
  /// Paddle's: sequences by descending length, so that the batch shrinks as they end.
  void by_length(Offsets offsets, Index groups, Index most_slots);
  /// McNaughton's wrap-around rule: the rows of all sequences in one line, cut into equally busy slots. So
  /// the batch stays full to the end, and no step reads all the weights for the sake of a few long sequences.
  void wrapped(Offsets offsets, Index groups, Index most_slots);

  Index slots() const { return std::ssize(slot_begins_) - 1; }
  Range slots_of(Index group) const { return {group_begins_[group], group_begins_[group + 1]}; }
  std::span<const Leg> legs_of(Index slot) const {
    return {legs_.data() + slot_begins_[slot], legs_.data() + slot_begins_[slot + 1]};
  }

 private:
  void clear();
  void end_slot() { slot_begins_.push_back(std::ssize(legs_)); }

  std::vector<Leg> legs_;
  std::vector<Index> slot_begins_;
  std::vector<Index> group_begins_;
};

Index longest_length(Offsets offsets);

}  // namespace seqparity::optimized
