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

/// One thread's view of the current step.
template <class T>
class Turn : public Step {
 public:
  Grid<T> now(const SlotRows<T>& scratch) const { return sheet(scratch, step_); }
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

  /// out = left @ right or out += left @ right, for this thread's columns in each block of the result.
  void multiply(Grid<const T> left, const Factor<T>& right, Grid<T> out, bool add = false);
  /// out = left @ right for a result of any width, in the columns that columns_of() gives. Those start on a
  /// cache line, so `out` may be shared.
  void multiply_one_block(Grid<const T> left, const Factor<T>& right, Grid<T> out);

 private:
  template <class>
  friend class Recurrence;

  /// The most blocks that may be announced before one product.
  static constexpr Index kMostExpected = 12;

  void expect(RowSource<T> tensor, const Index* at_rows, Index first_block, Index blocks);

  Grid<T> sheet(const SlotRows<T>& scratch, Index step) const {
    return scratch.sheets[scratch.shared ? 2 * group_ + step % 2 : thread_];
  }

  const Engine<T>* engine_ = nullptr;
  Index step_ = 0;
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
  Recurrence(const Engine<T>& engine, Workspace& workspace, Offsets offsets, bool reverse, const Shape& shape,
             int threads);

  /// Scratch that each thread has to itself.
  SlotRows<T> own(Index columns);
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
  Offsets offsets_;
  bool reverse_;
  Index width_;
  int groups_ = 1;
  int members_ = 1;
  bool fetch_rows_ = false;
  Index slots_ = 0;  ///< Of the largest group.
};

}  // namespace seqparity::optimized
