#pragma once

#include <deque>
#include <functional>
#include <initializer_list>

#include "optimized/cpu/engine.h"
#include "optimized/cpu/threads.h"

// The loop over steps that gru, lstm and rnn share, forward and backward. Backward is a recurrence like
// forward, in the other direction. Each group of the timetable is run by a team of threads. A team of one
// never waits; in a larger one, each member computes some of the columns.

namespace seqparity::optimized {

/// Members share columns in multiples of this, which suits the panels of every target.
template <class T>
inline constexpr Index kMemberColumns = 4 * kLine<T>;

/// Scratch with a row for each slot.
template <class T>
struct SlotRows {
  Sheets<T> sheets;
  Index columns = 0;
  /// Read by the whole team. It has two sheets, so that one step writes while the last may still be read.
  bool shared = false;
};

/// A value that each sequence carries from step to step.
template <class T>
struct State {
  SlotRows<T> rows;
  Matrix<const T> initial;  ///< By sequence; absent means zeros.
  Matrix<T> last;           ///< By sequence; optional.
  bool accumulate = false;  ///< Add to `last`.
};

/// What one thread tells the others.
struct Signals {
  Progress arrived;  ///< How often it came to Turn::meet().
  Progress parked;   ///< 1 once the group before may take over the sequence that started its first slot.
};

/// Where a slot is in its legs.
struct Cursor {
  const Leg* leg;
  const Leg* end;
  Index steps_left;  ///< 0 before a leg is entered.
};

/// The order in which a pass visits the rows of each sequence.
struct Route {
  Offsets offsets;
  bool reverse = false;  ///< Sequences run from their last row.
  RowLayout layout;

  /// The row of the step that has `steps_left` of its leg to go, itself included.
  Index row_at(const Leg& leg, Index steps_left) const {
    const Index step = leg.steps.end - steps_left;
    return layout.place(reverse ? offsets[leg.sequence + 1] - 1 - step : offsets[leg.sequence] + step);
  }
  Index first_row(const Leg& leg) const { return row_at(leg, leg.steps.size()); }
};

/// One thread's view of the current step.
template <class T>
class Turn : public Step {
 public:
  template <class U>
  Grid<U> now(const SlotRows<U>& scratch) const {
    return sheet(scratch, step_);
  }
  /// Where a state goes for the following step.
  Grid<T> next(const SlotRows<T>& scratch) const { return sheet(scratch, step_ + 1); }

  /// This thread's share of rows that are `size` wide. If that is not the layer's width, it may be empty.
  Range columns_of(Index size) const {
    return size == width ? columns : share_of(size, kMemberColumns<T>, thread_ % members_, members_);
  }

  /// Waits until the whole team is here. Needed between writing shared rows and multiplying them.
  void meet() {
    if (members_ == 1) return;
    (*signals_)[thread_].arrived.raise_to(++arrivals_);
    for (Index member = group_ * members_; member < (group_ + 1) * members_; ++member) {
      if (member != thread_) (*signals_)[member].arrived.wait_for(arrivals_);
    }
  }

  /// Announces that some blocks of this step's rows are used after the next product, which fetches them.
  void expect(RowSource<T> tensor, Index first_block, Index blocks) {
    expect(tensor, rows, first_block, blocks);
  }
  /// The same for the rows of the following step.
  void expect_next(RowSource<T> tensor, Index first_block, Index blocks) {
    expect(tensor, next_rows_, first_block, blocks);
  }

  /// This step's place in its block: a run of at most `most_steps` steps, all with the same slots. To be
  /// asked once in every step. At place 0, `block_rows` gets the rows of the whole block, step by step.
  Index place_in_block(Index most_steps, Index* block_rows);
  Index block_steps() const { return block_.size(); }

  /// out = left @ right or out += left @ right, for this thread's columns in each block of the result.
  void multiply(Grid<const T> left, const Factor<T>& right, Grid<T> out, bool add = false) {
    multiply(left, slots, right, out, add);
  }
  void multiply(Grid<const T> left, Index left_rows, const Factor<T>& right, Grid<T> out, bool add);
  /// out = left @ right for a result of any width, in the columns that columns_of() gives. Those start on a
  /// cache line, so `out` may be shared.
  void multiply_one_block(Grid<const T> left, const Factor<T>& right, Grid<T> out);

 private:
  template <class>
  friend class Recurrence;

  /// The most blocks that may be announced before one product.
  static constexpr Index kMostExpected = 12;

  void expect(RowSource<T> tensor, const Index* at_rows, Index first_block, Index blocks);

  template <class U>
  Grid<U> sheet(const SlotRows<U>& scratch, Index step) const {
    return scratch.sheets[scratch.shared ? 2 * group_ + step % 2 : thread_];
  }

  const Engine<T>* engine_ = nullptr;
  const Route* route_ = nullptr;
  Cursor* cursors_ = nullptr;  ///< By slot.
  Index step_ = 0;
  Range block_;
  const Index* next_rows_ = nullptr;
  Stripe* expected_ = nullptr;  ///< Null if nothing is to be fetched.
  std::size_t expected_count_ = 0;
  int thread_ = 0;
  Index group_ = 0;
  int members_ = 1;
  std::deque<Signals>* signals_ = nullptr;  ///< By thread.
  std::uint64_t arrivals_ = 0;
};

template <class T>
class Recurrence {
 public:
  struct Shape {
    Index width;
    Index gates;           ///< The recurrent weights are `width` x `gates * width`.
    Index blocks_touched;  ///< About how many times `width` values are read or written for each row.
    /// If not 0, the recurrent weights have this many rows instead, and so many columns project the state.
    Index projected_width = 0;
  };

  /// With `reverse`, sequences run from their last row.
  Recurrence(const Execution<T>& execution, Workspace& workspace, Offsets offsets, bool reverse,
             const Shape& shape);

  /// Those of the largest group.
  Index slots() const { return slots_; }

  /// Scratch that each thread has to itself, for so many steps.
  SlotRows<T> own(Index columns, Index steps = 1) {
    return {workspace_.sheets<T>(groups_ * members_, steps * slots_, columns), columns, false};
  }
  /// For each thread, one list of so many row numbers.
  SlotRows<Index> own_list(Index size) {
    return {workspace_.sheets<Index>(Index{groups_} * members_, 1, size), size, false};
  }
  /// Scratch that is the left operand of a product.
  SlotRows<T> shared(Index columns);

  /// Calls body(turn) for every step, on every thread. Before a sequence's first step, turn.now() of each
  /// state has its initial value; after its last, turn.next() is taken as its last value.
  template <class Body>
  void run(std::initializer_list<State<T>> states, const Body& body) {
    run_steps(states, std::cref(body));  // std::function never allocates for a reference.
  }

 private:
  class Walk;

  void run_steps(std::initializer_list<State<T>> states, const std::function<void(Turn<T>&)>& body);

  const Engine<T>& engine_;
  Workspace& workspace_;
  Timetable& timetable_;
  Route route_;
  Index width_;
  int groups_ = 1;
  int members_ = 1;
  bool fetch_rows_ = false;
  Index slots_ = 0;
};

}  // namespace seqparity::optimized
