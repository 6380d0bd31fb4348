#pragma once

#include "oracle/recurrence.h"

namespace seqparity::oracle {

/// input @ input_weight + bias, and its backward pass.
class Projection {
 public:
  Projection(Derivation& derivation, const Steps& steps, Index columns);

  /// The start of each gate's sum.
  Grid<Sum> sums(Index step) const;

  /// Whether grad_input shows the gate gradients: it is returned, and any input weight is a signed
  /// permutation.
  bool shows_gradients() const { return !source_.empty(); }
  /// The gate gradient as later work sees it: the kernel's own if it shows, else the `derived` ball.
  Ball gradient(Index row, Index column, const Ball& derived) const;
  /// Bounds grad_input by the derived gate gradients, and the parameters' gradients by the `seen` ones.
  void add_gradients(Index step, const Balls& derived, const Balls& seen);
  void finish(Index stores);

 private:
  Balls input_rows(Index step) const;
  void find_sources();

  Derivation& derivation_;
  const Steps& steps_;
  Index columns_, input_columns_;
  Source input_, shown_, initial_;
  Balls bias_;  ///< A second row holds the other of two biases.
  std::optional<Operand> weight_;
  std::vector<std::pair<Index, double>>
      source_;  ///< For each gate column: its column of grad_input, and a sign.
  WeightGradient weight_gradient_;
  RowSum bias_gradient_;
};

}  // namespace seqparity::oracle
