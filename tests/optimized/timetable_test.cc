#include "optimized/cpu/timetable.h"

#include <gtest/gtest.h>

#include <random>
#include <utility>

namespace seqparity::optimized {
namespace {

/// Every step of every sequence runs once, later than the step before it, and no slot outlasts the one
/// before.
void expect_sound(const Timetable& timetable, Offsets offsets, Index groups, Index most_slots) {
  std::vector<Index> time_of_row(offsets[offsets.size() - 1], -1);
  for (Index group = 0; group < groups; ++group) {
    const Range slots = timetable.slots_of(group);
    EXPECT_LE(slots.size(), most_slots);
    Index last_end = std::ssize(time_of_row);
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      Index time = 0;
      for (const Leg& leg : timetable.legs_of(slot)) {
        EXPECT_GT(leg.steps.size(), 0);
        for (Index step = leg.steps.begin; step < leg.steps.end; ++step) {
          EXPECT_EQ(std::exchange(time_of_row.at(offsets[leg.sequence] + step), time++), -1);
        }
      }
      EXPECT_GT(time, 0);
      EXPECT_LE(time, std::exchange(last_end, time));
    }
  }
  for (Index s = 0; s + 1 < offsets.size(); ++s) {
    for (Index row = offsets[s]; row < offsets[s + 1]; ++row) {
      EXPECT_GT(time_of_row[row], row == offsets[s] ? -1 : time_of_row[row - 1]);
    }
  }
}

TEST(Timetable, RunsEveryRowOnceAndInOrder) {
  std::mt19937 random(1);
  const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  Timetable timetable;
  for (int round = 0; round < 2000; ++round) {
    std::vector<Index> offsets = {0};
    const Index limit = 1 + below(12);
    for (Index count = below(20); count > 0; --count) offsets.push_back(offsets.back() + below(limit));
    const Index groups = 1 + below(4);
    const Index most_slots = 1 + below(6);
    for (const auto plan : {&Timetable::by_length, &Timetable::wrapped}) {
      (timetable.*plan)(offsets, groups, most_slots);
      expect_sound(timetable, offsets, groups, most_slots);
    }
  }
}

}  // namespace
}  // namespace seqparity::optimized
