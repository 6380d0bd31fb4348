#include "optimized/cpu/recurrence.h"

#include <utility>

namespace seqparity::optimized {
namespace {

Timetable& timetable_of_this_thread() {
  thread_local Timetable timetable;
  return timetable;
}

/// All at zero.
std::deque<Signals>& signals_for(int threads) {
  thread_local std::deque<Signals> signals;
  while (std::ssize(signals) < threads) signals.emplace_back();
  for (int thread = 0; thread < threads; ++thread) {
    signals[thread].arrived.reset();
    signals[thread].parked.reset();
  }
  return signals;
}

/// Copies the columns of one row, or adds them.
template <class T>
void put_columns(const T* from, Range columns, T* to, bool add = false) {
  routines<T>().put(from + columns.begin, columns.size(), to + columns.begin, add);
}

/// A sequence without rows ends in the state that it starts in.
template <class T>
void pass_through_empty_sequences(Offsets offsets, const State<T>& state, Grid<const T> initial) {
  for (Index s = 0; s < state.last.rows(); ++s) {
    if (offsets[s] != offsets[s + 1]) continue;
    put_columns(initial.row(s), {0, state.last.columns()}, state.last.row(s), state.accumulate);
  }
}

}  // namespace

template <class T>
void Turn<T>::expect(RowSource<T> tensor, const Index* at_rows, Index first_block, Index blocks) {
  if (expected_ == nullptr || (tensor.list == nullptr && tensor.grid.stride == 0)) return;

  // A team of one has whole blocks, which lie next to each other.
  const Index together = members_ == 1 ? blocks : 1;
  const Index size = together * columns.size();
  Stripe* stripe = expected_ + expected_count_;
  for (Index block = first_block; block < first_block + blocks; block += together) {
    const Index first = block * width + columns.begin;
    for (Index slot = 0; slot < slots; ++slot)
      *stripe++ = Stripe::of(tensor.row(at_rows[slot]) + first, size);
  }
  expected_count_ = stripe - expected_;
}

template <class T>
Index Turn<T>::place_in_block(Index most_steps, Index* block_rows) {
  if (step_ < block_.end) return step_ - block_.begin;
  Index steps = most_steps;
  for (Index slot = 0; slot < slots; ++slot) {
    Cursor ahead = cursors_[slot];
    for (Index step = 0; step < steps; ++step, --ahead.steps_left) {
      if (ahead.steps_left == 0 && ++ahead.leg == ahead.end) {
        steps = step;
        break;
      }
      if (ahead.steps_left == 0) ahead.steps_left = ahead.leg->steps.size();
      block_rows[step * slots + slot] = route_->row_at(*ahead.leg, ahead.steps_left);
    }
  }
  block_ = {step_, step_ + steps};
  return 0;
}

template <class T>
void Turn<T>::multiply(Grid<const T> left, Index left_rows, const Factor<T>& right, Grid<T> out, bool add) {
  const Index parts = members_ == 1 ? 1 : right.columns() / width;
  const auto stripes = static_cast<Index>(std::exchange(expected_count_, 0));
  const bool odd = step_ % 2 == 1;
  for (Index part = 0; part < parts; ++part) {
    const Range own =
        members_ == 1 ? Range{0, right.columns()} : columns.shifted((odd ? parts - 1 - part : part) * width);
    const Range share = parts == 1 ? Range{0, stripes} : share_of(stripes, 1, part, parts);
    engine_->multiply(
        {left, left_rows, &right, own, out, add, {expected_ + share.begin, expected_ + share.end}, odd});
  }
}

template <class T>
void Turn<T>::multiply_one_block(Grid<const T> left, const Factor<T>& right, Grid<T> out) {
  const std::span<const Stripe> stripes(expected_, std::exchange(expected_count_, 0));
  const Range own = columns_of(right.columns());
  if (own.size() > 0) engine_->multiply({left, slots, &right, own, out, false, stripes, step_ % 2 == 1});
}

/// One thread's way through its group's slots.
template <class T>
class Recurrence<T>::Walk {
 public:
  struct Carried {
    const State<T>* state;
    Grid<const T> initial;
    Grid<T> parked;  ///< For each slot of the timetable, the state after a first leg that another continues.
  };

  Walk(const Recurrence& recurrence, std::span<const Carried> carried, Turn<T>& turn, Index* rows)
      : route_(recurrence.route_),
        carried_(carried),
        turn_(turn),
        signals_(*turn.signals_),
        cursors_(turn.cursors_),
        rows_(rows) {
    const Range slots = recurrence.timetable_.slots_of(turn.group_);
    for (Index slot = 0; slot < slots.size(); ++slot) {
      const std::span<const Leg> legs = recurrence.timetable_.legs_of(slots.begin + slot);
      cursors_[slot] = {legs.data(), legs.data() + legs.size(), 0};
    }
    first_slot_ = slots.begin;
    last_slot_ = slots.size() - 1;
    turn.rows = rows;
    turn.next_rows_ = next_rows_ = rows + slots.size();
    turn.slots = slots.size();
  }

  void run(const std::function<void(Turn<T>&)>& body) {
    for (; turn_.slots > 0; ++turn_.step_) {
      for (Index slot = 0; slot < turn_.slots; ++slot) {
        const Cursor& cursor = cursors_[slot];
        if (cursor.steps_left == 0) enter(slot);
        next_rows_[slot] = cursor.steps_left > 1         ? route_.row_at(*cursor.leg, cursor.steps_left - 1)
                           : cursor.leg + 1 < cursor.end ? route_.first_row(cursor.leg[1])
                                                         : rows_[slot];
      }
      body(turn_);
      for (Index slot = 0; slot < turn_.slots; ++slot) {
        rows_[slot] = next_rows_[slot];
        if (--cursors_[slot].steps_left == 0) leave(slot);
      }
      while (turn_.slots > 0 && cursors_[turn_.slots - 1].leg == cursors_[turn_.slots - 1].end) --turn_.slots;
    }
  }

 private:
  void enter(Index slot) {
    const Leg& leg = *cursors_[slot].leg;
    cursors_[slot].steps_left = leg.steps.size();
    rows_[slot] = route_.first_row(leg);
    if (leg.steps.begin > 0 && slot == last_slot_)
      signals_[turn_.thread_ + turn_.members_].parked.wait_for(1);
    for (const Carried& each : carried_) {
      const T* from =
          leg.steps.begin == 0 ? each.initial.row(leg.sequence) : each.parked.row(first_slot_ + slot + 1);
      put_columns(from, turn_.columns_of(each.state->rows.columns), turn_.now(each.state->rows).row(slot));
    }
  }

  void leave(Index slot) {
    const Leg& leg = *cursors_[slot].leg++;
    const Index length = route_.offsets[leg.sequence + 1] - route_.offsets[leg.sequence];
    for (const Carried& each : carried_) {
      const T* from = turn_.next(each.state->rows).row(slot);
      const Range columns = turn_.columns_of(each.state->rows.columns);
      if (leg.steps.end < length) {
        put_columns(from, columns, each.parked.row(first_slot_ + slot));
      } else if (each.state->last) {
        put_columns(from, columns, each.state->last.row(leg.sequence), each.state->accumulate);
      }
    }
    if (leg.steps.end < length && slot == 0) signals_[turn_.thread_].parked.raise_to(1);
  }

  const Route& route_;
  std::span<const Carried> carried_;
  Turn<T>& turn_;
  std::deque<Signals>& signals_;
  Cursor* cursors_;
  Index* rows_;
  Index* next_rows_;
  Index first_slot_;  ///< In the timetable.
  Index last_slot_;   ///< In the group.
};

template <class T>
Recurrence<T>::Recurrence(const Execution<T>& execution, Workspace& workspace, Offsets offsets, bool reverse,
                          const Shape& shape)
    : engine_(execution.engine),
      workspace_(workspace),
      timetable_(timetable_of_this_thread()),
      route_{offsets, reverse, execution.layout},
      width_(shape.width) {
  const Index width = width_;
  const Index rows = offsets[offsets.size() - 1];
  const Index weights = shape.projected_width == 0 ? width * width * shape.gates
                                                   : shape.projected_width * width * (shape.gates + 1);
  const int threads = threads_worth(static_cast<double>(rows) * static_cast<double>(weights + 256 * width),
                                    execution.threads);

  // Rows are the best share, since nobody waits at a step. Columns are shared when there are too few.
  const Index batch = rows / std::max<Index>(longest_length(offsets), 1);
  const Index wanted_groups =
      std::clamp<Index>(batch / engine_.least_group_rows(weights * sizeof(T)), 1, threads);
  // Members wait for each other at every step, so each needs a processor.
  const Index most_members = std::max<Index>(width / kMemberColumns<T>, 1);
  members_ = static_cast<int>(
      std::clamp<Index>(std::min(threads, processor_count()) / wanted_groups, 1, most_members));
  groups_ = static_cast<int>(std::clamp<Index>(offsets.size() - 1, 1, threads / members_));

  // Rows that stay in the caches need no fetching.
  fetch_rows_ = rows * width * shape.blocks_touched * Index{sizeof(T)} > 2 * kCachedWeightBytes;

  engine_.plan(offsets, groups_, width, timetable_);
  for (int group = 0; group < groups_; ++group) slots_ = std::max(slots_, timetable_.slots_of(group).size());
}

template <class T>
SlotRows<T> Recurrence<T>::shared(Index columns) {
  return members_ == 1 ? own(columns)
                       : SlotRows<T>{workspace_.sheets<T>(2 * groups_, slots_, columns), columns, true};
}

template <class T>
void Recurrence<T>::run_steps(std::initializer_list<State<T>> states,
                              const std::function<void(Turn<T>&)>& body) {
  const int threads = groups_ * members_;
  const std::span carried(workspace_.take<typename Walk::Carried>(std::ssize(states)), states.size());
  for (std::size_t i = 0; i < states.size(); ++i) {
    const State<T>& state = states.begin()[i];
    carried[i] = {&state, workspace_.or_zeros(state.initial, state.rows.columns),
                  workspace_.sheets<T>(1, timetable_.slots(), state.rows.columns)[0]};
    pass_through_empty_sequences(route_.offsets, state, carried[i].initial);
  }

  std::deque<Signals>& signals = signals_for(threads);
  const Index stride = round_up(slots_, kLine<Index>);
  auto* cursors = workspace_.take<Cursor>(threads * stride);
  auto* rows = workspace_.take<Index>(threads * stride * 2);
  auto* stripes = workspace_.take<Stripe>(threads * stride * Turn<T>::kMostExpected);
  run_on_threads(threads, [&](int thread) {
    Turn<T> turn;
    turn.columns = share_of(width_, kMemberColumns<T>, thread % members_, members_);
    turn.width = width_;
    turn.engine_ = &engine_;
    turn.route_ = &route_;
    turn.cursors_ = cursors + thread * stride;
    turn.thread_ = thread;
    if (fetch_rows_) turn.expected_ = stripes + thread * stride * Turn<T>::kMostExpected;
    turn.members_ = members_;
    turn.signals_ = &signals;
    turn.group_ = thread / members_;
    Walk(*this, carried, turn, rows + thread * stride * 2).run(body);
  });
}

template class Turn<float>;
template class Turn<double>;
template class Recurrence<float>;
template class Recurrence<double>;

}  // namespace seqparity::optimized
