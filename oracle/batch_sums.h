#pragma once

#include <optional>
#include <vector>

#include "oracle/derivation.h"
#include "oracle/product.h"

namespace seqparity::oracle {

// Gradients that sum over all rows of the batch. `stores` is how many times a narrow kernel may store one.

/// transpose(left) @ right, fed a step at a time.
class WeightGradient {
 public:
  /// The tensor's bound must have been asked for.
  WeightGradient(Derivation& derivation, std::string_view tensor, const WeightView& view);

  void add(const BallRows& left, const BallRows& right);
  void finish(Index stores);

 private:
  void flush();

  Derivation& derivation_;
  Balls& bound_;
  Source initial_;
  WeightView view_;
  Product product_;
  std::vector<Ball> left_, right_;  ///< Rows that wait until there are enough for an efficient product.
};

/// A plain sum of rows, such as a bias's gradient.
class RowSum {
 public:
  RowSum(Derivation& derivation, std::string_view tensor);

  void add(const BallRows& rows, Index first_column);
  void finish(Index stores);

 private:
  Derivation& derivation_;
  Balls& bound_;
  Source initial_;
  std::vector<Sum> sums_;
};

}  // namespace seqparity::oracle
