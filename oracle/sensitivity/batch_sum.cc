#include "oracle/sensitivity/batch_sum.h"

#include <cblas.h>

namespace seqparity::oracle {
namespace {

constexpr Index kRowsAtOnce = 128;
constexpr Lanes kOne{1};
constexpr int kSpreadPlane = kLanes;
constexpr int kSquarePlane = kLanes + 1;

}  // namespace

BatchSum::BatchSum(const Radii& radii, WeightView view, Index rows, Index stores)
    : radii_(radii),
      view_(std::move(view)),
      rows_(rows),
      stores_(stores),
      capacity_(std::min(rows, kRowsAtOnce)),
      left_repeats_{std::vector<double>(view_.rows)},
      right_repeats_{std::vector<double>(view_.columns)},
      left_((kSpreadPlane + 1) * capacity_ * view_.rows),
      right_((kSpreadPlane + 1) * capacity_ * view_.columns),
      sums_((kSquarePlane + 1) * view_.rows * view_.columns) {}

void BatchSum::Repeats::note(Index rank, Index column, double value, double nearness) {
  const Index at = rank * std::ssize(counts) + column;
  if (at >= std::ssize(before)) before.resize((rank + 1) * counts.size());
  const auto is_near = [&](double other) { return std::abs(value - other) < nearness * std::abs(value); };
  if (is_near(before[at]) || (rank > 0 && is_near(before[at - std::ssize(counts)]))) ++counts[column];
  before[at] = value;
}

void BatchSum::add(const Lanes* left, const Lanes* right, Index live) {
  // Terms that differ by less than the sum's last digit.
  const double nearness =
      radii_.acc * static_cast<double>(rows_) + radii_.stored * static_cast<double>(stores_ - 1);
  for (Index rank = 0; rank < live; ++rank) {
    for (Index i = 0; i < view_.rows; ++i) {
      const Lanes& value = left != nullptr ? left[i * live + rank] : kOne;
      for (int lane = 0; lane < kLanes; ++lane)
        left_[(lane * capacity_ + waiting_) * view_.rows + i] = value[lane];
      left_[(kSpreadPlane * capacity_ + waiting_) * view_.rows + i] = spread(value);
      left_is_exact_ = left_is_exact_ && variance(value) == 0;
      left_repeats_.note(rank, i, value[0], nearness);
    }
    for (Index j = 0; j < view_.columns; ++j) {
      right_repeats_.note(rank, j, right[j * live + rank][0], nearness);
      for (int lane = 0; lane < kLanes; ++lane)
        right_[(lane * capacity_ + waiting_) * view_.columns + j] = right[j * live + rank][lane];
      right_[(kSpreadPlane * capacity_ + waiting_) * view_.columns + j] = spread(right[j * live + rank]);
    }
    if (++waiting_ == capacity_) flush();
  }
}

void BatchSum::flush() {
  if (waiting_ == 0) return;
  const auto multiply = [&](int left_lane, int right_lane, int to) {
    const auto rows = static_cast<int>(view_.rows);
    const auto columns = static_cast<int>(view_.columns);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, rows, columns, static_cast<int>(waiting_), 1,
                &left_[left_lane * capacity_ * rows], rows, &right_[right_lane * capacity_ * columns],
                columns, 1, &sums_[to * view_.rows * columns], columns);
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    multiply(0, lane, lane);
    if (lane > 0 && !left_is_exact_) multiply(lane, 0, lane);
  }
  if (!left_is_exact_) multiply(kSpreadPlane, kSpreadPlane, kSpreadPlane);
  for (Index at = 0; at < waiting_ * view_.rows; ++at) left_[at] *= left_[at];
  for (Index at = 0; at < waiting_ * view_.columns; ++at) right_[at] *= right_[at];
  multiply(0, 0, kSquarePlane);
  waiting_ = 0;
  left_is_exact_ = true;
}

bool BatchSum::finish(std::vector<Estimate>& tensor) {
  flush();
  const Index size = view_.rows * view_.columns;
  const auto count = static_cast<double>(rows_ + 2);
  const double storing = static_cast<double>(stores_) * radii_.stored;
  bool fits = true;
  for (Index at = 0; at < size; ++at) {
    Lanes total{};
    for (int lane = 0; lane < kLanes; ++lane) total[lane] = sums_[lane * size + at];
    Estimate& estimate = tensor[view_.at(at / view_.columns, at % view_.columns)];
    const double squares = sums_[kSquarePlane * size + at];
    const double before = std::abs(estimate.value);
    estimate.value += total[0];
    estimate.variance += variance(total);
    // Where both factors are next to zero, the product of their errors is all that there is.
    const double crossed = sums_[kSpreadPlane * size + at];
    estimate.own.worst += kSpreadsOfCurvature * kSpreadsOfCurvature * crossed;
    estimate.own.likely += crossed;
    if (squares == 0 && crossed == 0 && total == Lanes{}) continue;

    const double most = std::sqrt(count * squares) + std::abs(total[0]) * kOwn;
    const double typical = std::sqrt(total[0] * total[0] + squares) + before;
    estimate.own.worst +=
        (count * radii_.acc + storing) * (most + before) + 2 * radii_.operand * most + count * radii_.tiny;
    // Four spreads cover repeated terms that are all off by half a roundoff of the largest partial sum.
    const double repeated =
        std::min(left_repeats_.counts[at / view_.columns], right_repeats_.counts[at % view_.columns]);
    estimate.own.likely +=
        repeated / count * (count * radii_.acc + storing - radii_.stored) * (most + before) / 8;
    // Small terms are lost in a large narrow sum.
    estimate.own.likely += (kLikelyWidth * radii_.acc * std::sqrt(count) +
                            std::sqrt(storing * radii_.stored) + storing * storing / 4 + radii_.operand) *
                               typical +
                           std::sqrt(count) * radii_.tiny;
    fits = fits && typical < radii_.rules.contract().huge / 4;
  }
  return fits;
}

void BatchSum::pull(const WeightView& view, const std::vector<Lanes>& probes, const Lanes* left,
                    const Lanes* right, Index live, Lanes* to_left, Lanes* to_right) {
  for (Index i = 0; i < view.rows; ++i) {
    for (Index rank = 0; rank < live; ++rank) {
      const double factor = left != nullptr ? left[i * live + rank][0] : 1;
      Lanes total{};
      for (Index j = 0; j < view.columns; ++j) {
        const Lanes& probe = probes[view.at(i, j)];
        add_scaled(to_right[j * live + rank], factor, probe);
        add_scaled(total, right[j * live + rank][0], probe);
      }
      if (left != nullptr) add_scaled(to_left[i * live + rank], 1, total);
    }
  }
}

}  // namespace seqparity::oracle
