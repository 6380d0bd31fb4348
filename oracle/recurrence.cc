#include "oracle/recurrence.h"

namespace seqparity::oracle {

Steps::Steps(const Case& subject)
    : offsets_(offsets_of(subject, subject.layer->tensor("input"))),
      layout_(sequence_to_batch(offsets_, subject.attributes.reverse)) {}

State::State(const Derivation& derivation, const Steps& steps, std::string_view rows,
             std::string_view initial)
    : rules_(derivation.rules),
      steps_(steps),
      width_(derivation.sizes['D']),
      shown_(derivation.shown(rows)),
      initial_(derivation.input(initial)),
      carried_(shown_ ? 0 : derivation.sizes['T'], width_) {}

void State::also_shown_by(const Source& batch_rows) {
  if (shown_) return;
  shown_ = batch_rows;
  batch_order_ = true;
}

Ball State::at(Index step, Index rank, Index column) const {
  if (step < 0) return initial_[steps_.sequence(rank) * width_ + column];
  if (!shown_) return carried_(steps_.batch_row(step, rank), column);
  const Ball seen =
      shown_.anchor((batch_order_ ? steps_.batch_row(step, rank) : steps_.row(step, rank)) * width_ + column);
  if (seen.finite()) return seen;
  const auto stand_in = stand_ins_.find(steps_.batch_row(step, rank) * width_ + column);
  return stand_in == stand_ins_.end() ? seen : stand_in->second;
}

Balls State::before(Index step) const {
  Balls result(steps_.live(step), width_);
  for (Index rank = 0; rank < result.rows(); ++rank) {
    for (Index j = 0; j < width_; ++j) result(rank, j) = at(step - 1, rank, j);
  }
  return result;
}

void State::carry(Index step, Index rank, Index column, const Ball& value) {
  if (!shown_) {
    carried_(steps_.batch_row(step, rank), column) = rules_.stored(value);
  } else if (value.finite() && !at(step, rank, column).finite()) {
    stand_ins_[steps_.batch_row(step, rank) * width_ + column] = rules_.stored(value);
  }
}

void State::bound_final(Balls* final_state) const {
  if (final_state == nullptr) return;
  for (Index rank = 0; rank < steps_.sequences(); ++rank) {
    for (Index j = 0; j < width_; ++j) {
      (*final_state)(steps_.sequence(rank), j) = at(steps_.length(rank) - 1, rank, j);
    }
  }
}

WeightGradient::WeightGradient(Derivation& derivation, std::string_view name, Index rows, Index columns,
                               Index first)
    : derivation_(derivation),
      bound_(derivation.balls(name)),
      initial_(derivation.initial(name)),
      rows_(rows),
      columns_(columns),
      first_(first) {
  if (bound_ != nullptr) product_.emplace(derivation.rules, rows, columns);
}

void WeightGradient::add(const Balls& left, const Balls& right, Index first_column) {
  constexpr Index kRowsAtOnce = 256;
  if (bound_ == nullptr) return;
  left_.insert(left_.end(), left.cells().begin(), left.cells().end());
  for (Index i = 0; i < right.rows(); ++i) {
    right_.insert(right_.end(), right.row(i) + first_column, right.row(i) + first_column + columns_);
  }
  if (std::ssize(left_) >= kRowsAtOnce * rows_) flush();
}

void WeightGradient::flush() {
  const auto take = [&](std::vector<Ball>& waiting, Index columns) {
    Balls matrix(std::ssize(waiting) / columns, columns);
    matrix.cells() = waiting;
    waiting.clear();
    return Operand(derivation_.rules, matrix);
  };
  product_->add(take(left_, rows_), take(right_, columns_), Transposed::left);
}

void WeightGradient::finish(Index stores) {
  if (bound_ == nullptr) return;
  flush();
  for (Index i = 0; i < rows_; ++i) {
    for (Index j = 0; j < columns_; ++j) {
      Sum sum;
      product_->add_to(sum, i, j);
      const Index at = first_ + i * columns_ + j;
      bound_->cells()[at] = derivation_.summed(sum, initial_[at], stores);
    }
  }
}

RowSum::RowSum(Derivation& derivation, std::string_view name)
    : derivation_(derivation),
      bound_(derivation.balls(name)),
      initial_(derivation.initial(name)),
      sums_(bound_ != nullptr ? bound_->columns() : 0) {}

void RowSum::finish(Index stores) {
  for (Index j = 0; j < std::ssize(sums_); ++j)
    (*bound_)(0, j) = derivation_.summed(sums_[j], initial_[j], stores);
}

Grid<Sum> initial_carry(const Derivation& derivation, const Steps& steps, std::string_view upstream) {
  const Source gradient = derivation.input(upstream);
  Grid<Sum> carry(steps.sequences(), derivation.sizes['D']);
  for (Index rank = 0; rank < carry.rows(); ++rank) {
    for (Index j = 0; j < carry.columns(); ++j) {
      derivation.rules.add(carry(rank, j), gradient[steps.sequence(rank) * carry.columns() + j]);
    }
  }
  return carry;
}

void bound_initial_state(Derivation& derivation, const Steps& steps, const Grid<Sum>& carry,
                         std::string_view name) {
  Balls* bound = derivation.balls(name);
  if (bound == nullptr) return;
  const Source initial = derivation.initial(name);
  for (Index rank = 0; rank < carry.rows(); ++rank) {
    for (Index j = 0; j < carry.columns(); ++j) {
      Sum sum = carry(rank, j);
      derivation.rules.add(sum, initial[steps.sequence(rank) * carry.columns() + j]);
      (*bound)(steps.sequence(rank), j) = derivation.rules.total(sum);
    }
  }
}

Index stores_of(const Derivation& derivation, const Steps& steps) {
  const bool one_by_one = derivation.subject.attributes.schedule == Schedule::sequence;
  if (derivation.rules.contract().fused) return one_by_one ? steps.sequences() : 1;
  return one_by_one ? derivation.sizes['T'] : steps.count();
}

}  // namespace seqparity::oracle
