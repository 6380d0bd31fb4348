#include "oracle/resolution.h"

#include <bit>
#include <cstdint>
#include <numeric>

namespace seqparity::oracle {
namespace {

constexpr double kUnjudgedShare = 0.1;

// A bucket is a double's exponent and first two bits. The first holds exact zeros, and the last all above 8.
constexpr int kDroppedBits = 50;
constexpr std::int64_t kLastBucket = 255;
constexpr std::int64_t kFirstCode = (std::bit_cast<std::int64_t>(8.0) >> kDroppedBits) - (kLastBucket - 1);

std::size_t bucket_of(double width) {
  if (!(width <= 8)) return kLastBucket;
  if (width == 0) return 0;
  const std::int64_t code = ((std::bit_cast<std::int64_t>(width) - 1) >> kDroppedBits) + 1;
  return std::max<std::int64_t>(code - kFirstCode, 1);
}

double widest_in(std::size_t bucket) {
  if (bucket == 0 || bucket == kLastBucket) return bucket == 0 ? 0 : kInfinity;
  return std::bit_cast<double>((static_cast<std::int64_t>(bucket) + kFirstCode) << kDroppedBits);
}

}  // namespace

void Resolution::Histogram::add(double width, double weight) { weights_[bucket_of(width)] += weight; }

double Resolution::Histogram::covering() const {
  double spare = kUnjudgedShare * std::accumulate(weights_.begin(), weights_.end(), 0.0);
  std::size_t bucket = kLastBucket;
  for (; bucket > 0 && weights_[bucket] <= spare; --bucket) spare -= weights_[bucket];
  return widest_in(bucket);
}

void Resolution::start_row(double scale, double floor) {
  finish_row();
  scale_ = scale;
  floor_ = floor;
}

double Resolution::add(double size, double radius) {
  if (radius <= floor_) radius = 0;
  const double width = radius == 0 ? 0 : radius / scale_;
  row_.push_back(radius);
  by_count_.add(width, 1);
  // An element weighs as much as it may hold, and one that dwarfs its row is measured against itself.
  constexpr double kLargestShare = 1e100;
  const double share = tensor_scale_ > 0 ? std::min((size + radius) / tensor_scale_, kLargestShare) : 0;
  by_size_.add(size > scale_ ? radius / size : width, share * share);
  return width;
}

/// Easy rows must not carry one that could hold anything, such as a long sequence's final state.
void Resolution::finish_row() {
  const double scale = std::max(scale_, tensor_scale_);
  const auto is_coarser = [widest = coarsest_row_ * scale](double radius) { return radius > widest; };
  if (2 * std::count_if(row_.begin(), row_.end(), is_coarser) > std::ssize(row_)) {
    const auto median = row_.begin() + (std::ssize(row_) - 1) / 2;
    std::nth_element(row_.begin(), median, row_.end());
    coarsest_row_ = widest_in(bucket_of(*median / scale));
  }
  row_.clear();
}

double Resolution::finish() {
  finish_row();
  return std::max({by_count_.covering(), by_size_.covering(), coarsest_row_});
}

}  // namespace seqparity::oracle
