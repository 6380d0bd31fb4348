#pragma once

#include <vector>

#include "layers/graph.h"
#include "oracle/sensitivity/radii.h"

namespace seqparity::oracle {

/// One element of a result.
struct Estimate {
  double value = 0;
  double variance = 0;
  Radius own;  ///< Of its last rounding, which no site counts.
};

/// A gradient that sums transpose(left) @ right over all rows. Operands come as Sites lays them out.
class BatchSum {
 public:
  /// A parameter's gradient has a view of one row, and no left operand. A narrow kernel stores the sum
  /// `stores` times on the way.
  BatchSum(const Radii& radii, WeightView view, Index rows, Index stores);

  void add(const Lanes* left, const Lanes* right, Index live);
  /// Adds it to a tensor's estimates, which hold what the buffer held. False if it may overflow.
  bool finish(std::vector<Estimate>& tensor);

  /// Adds to the operands' adjoints what `probes` on the whole tensor give them.
  static void pull(const WeightView& view, const std::vector<Lanes>& probes, const Lanes* left,
                   const Lanes* right, Index live, Lanes* to_left, Lanes* to_right);

 private:
  /// Counts, for each column of an operand, the rows that are nearly the same as an earlier one: the row
  /// before, or the same sequence's at the step before. A sum rounds such terms alike, so their errors do not
  /// cancel.
  struct Repeats {
    std::vector<double> counts, before;
    void note(Index rank, Index column, double value, double nearness);
  };

  void flush();

  const Radii& radii_;
  WeightView view_;
  Index rows_;
  Index stores_;
  Index capacity_;
  Repeats left_repeats_, right_repeats_;
  Index waiting_ = 0;
  bool left_is_exact_ = true;
  std::vector<double> left_, right_;  ///< Rows that wait, lane by lane, and then their spreads.
  std::vector<double> sums_;          ///< Each lane, the products of the spreads, and the terms' squares.
};

}  // namespace seqparity::oracle
