#include "optimized/cpu/timetable.h"

#include "core/sequence_to_batch.h"

namespace seqparity::optimized {

Index longest_length(Offsets offsets) {
  Index longest = 0;
  for (Index s = 0; s + 1 < offsets.size(); ++s) longest = std::max(longest, offsets[s + 1] - offsets[s]);
  return longest;
}

void Timetable::clear() {
  legs_.clear();
  slot_begins_.assign(1, 0);
  group_begins_.assign(1, 0);
}

void Timetable::by_length(Offsets offsets, Index groups, Index most_slots) {
  thread_local BatchLayout layout;
  sequence_to_batch(offsets, false, layout);
  const Index ranks = layout.live(0);
  const Index all_slots = std::min(ranks, groups * most_slots);
  clear();
  for (Index group = 0; group < groups; ++group) {
    for (Index slot = group; slot < all_slots; slot += groups) {
      for (Index rank = slot; rank < ranks; rank += all_slots) {
        const Index s = layout.batch_order[rank];
        legs_.push_back({s, {0, offsets[s + 1] - offsets[s]}});
      }
      end_slot();
    }
    group_begins_.push_back(slots());
  }
}

void Timetable::wrapped(Offsets offsets, Index groups, Index most_slots) {
  const Index rows = offsets[offsets.size() - 1];
  const Index longest = std::max<Index>(longest_length(offsets), 1);
  const Index group_slots = std::clamp<Index>(rows / longest / groups, 1, most_slots);
  // No sequence is longer than a slot, so the two legs of one never overlap in time.
  const Index steps = std::max(longest, divide_up(rows, groups * group_slots));
  clear();
  Index room = steps;
  for (Index s = 0; s + 1 < offsets.size(); ++s) {
    const Index length = offsets[s + 1] - offsets[s];
    if (length == 0) continue;
    const Index overhang = std::max<Index>(length - room, 0);
    legs_.push_back({s, {overhang, length}});
    room -= length;
    if (room > 0) continue;
    end_slot();
    room += steps;
    if (overhang > 0) legs_.push_back({s, {0, overhang}});
  }
  if (room < steps) end_slot();
  for (Index group = 1; group <= groups; ++group)
    group_begins_.push_back(std::min(slots(), group * group_slots));
}

}  // namespace seqparity::optimized
