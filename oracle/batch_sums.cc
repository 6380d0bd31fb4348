#include "oracle/batch_sums.h"

namespace seqparity::oracle {

WeightGradient::WeightGradient(Derivation& derivation, std::string_view tensor, const WeightView& view)
    : derivation_(derivation),
      bound_(*derivation.balls(tensor)),
      initial_(derivation.initial(tensor)),
      view_(view),
      product_(derivation.rules, view.rows, view.columns) {}

void WeightGradient::add(const BallRows& left, const BallRows& right) {
  constexpr Index kRowsAtOnce = 256;
  for (Index i = 0; i < left.rows; ++i) {
    left_.insert(left_.end(), left.row(i), left.row(i) + left.columns);
    right_.insert(right_.end(), right.row(i), right.row(i) + right.columns);
  }
  if (std::ssize(left_) >= kRowsAtOnce * view_.rows) flush();
}

void WeightGradient::flush() {
  const auto operand = [&](const std::vector<Ball>& waiting, Index columns) {
    return Operand(derivation_.rules,
                   BallRows{waiting.data(), std::ssize(waiting) / columns, columns, columns});
  };
  product_.add(operand(left_, view_.rows), operand(right_, view_.columns), Transposed::left);
  left_.clear();
  right_.clear();
}

void WeightGradient::finish(Index stores) {
  flush();
  for (Index i = 0; i < view_.rows; ++i) {
    for (Index j = 0; j < view_.columns; ++j) {
      Sum sum;
      product_.add_to(sum, i, j);
      bound_.cells()[view_.at(i, j)] = derivation_.summed(sum, initial_[view_.at(i, j)], stores);
    }
  }
}

RowSum::RowSum(Derivation& derivation, std::string_view tensor)
    : derivation_(derivation),
      bound_(*derivation.balls(tensor)),
      initial_(derivation.initial(tensor)),
      sums_(bound_.columns()) {}

void RowSum::add(const BallRows& rows, Index first_column) {
  for (Index i = 0; i < rows.rows; ++i) {
    for (Index j = 0; j < rows.columns; ++j) derivation_.rules.add(sums_[first_column + j], rows.row(i)[j]);
  }
}

void RowSum::finish(Index stores) {
  for (Index j = 0; j < std::ssize(sums_); ++j)
    bound_(0, j) = derivation_.summed(sums_[j], initial_[j], stores);
}

}  // namespace seqparity::oracle
