#pragma once

#include <vector>

#include "cases/tensor.h"
#include "selftest/kernels/attention/block.h"
#include "selftest/kernels/attention/style.h"

namespace seqparity::selftest::attention {

/// One chunk as matrix products, with StepForm's interface. With a 16-bit `dtype` it rounds as a kernel for
/// tensor cores does: the operands of products, and what one launch hands to the next. The state, its
/// gradient, the sums of decays, the exponentials and the triangular solve stay in float32.
///
/// Masks put zeros into dense products, so a NaN or an infinity spreads through its whole chunk.
class ChunkForm {
 public:
  using Tile = Block<float>;

  ChunkForm(const Style& style, DType dtype, float scale, const Steps<float>& steps);

  std::vector<Tile> forward(Tile& state) const;
  Steps<float> backward(const Tile& state, const std::vector<Tile>& grad_outputs, Tile& grad_state) const;

 private:
  Tile stored(Tile tile) const;
  Tile dot(const Tile& a, const Tile& b) const;
  Tile exponential(Tile tile) const;
  bool one_decay() const { return in_.decay.columns == 1; }
  Tile decays_between_steps() const;

  Tile pairs(const Tile& readers) const;
  Tile pairs_backward(const Tile& readers, const Tile& grad_pairs, Steps<float>& grad) const;
  Tile scores(const Tile& query) const;
  void solve();
  void solve_backward(const Tile& state, const Tile& grad_update, Steps<float>& grad) const;
  Tile update(const Tile& state) const;

  const Style& style_;
  DType dtype_;
  const Steps<float>& in_;
  float early_scale_, late_scale_;  ///< One of them is 1.

  Tile sums_;        ///< Of the decays, from the chunk's first step up to and including each.
  Tile from_start_;  ///< What each step keeps of the incoming state.
  Tile to_end_;      ///< What the outgoing state keeps of each step.
  Tile kept_;        ///< What it keeps of the incoming state, as a column.
  Tile between_;     ///< With one decay a head: what step t keeps of step s, and 0 for s > t.
  Tile key_beta_;
  Tile inverse_;  ///< Of I + A, where A[t, s] is what step t's prediction reads of step s's update.
  Tile w_, u_;    ///< The updates are u - w @ state.
};

}  // namespace seqparity::selftest::attention
