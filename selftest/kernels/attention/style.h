#pragma once

#include "core/view.h"

namespace seqparity::selftest::attention {

/// A mistake inside the engine. attention_kernels.cc describes each.
enum class Bug {
  none,
  tail_not_in_state,
  last_sum_from_padding,
  full_tail_skipped,
  empty_skipped,
  sums_from_chunk_start,
  mask_ignores_sequences,
  state_not_reset,
  state_not_carried,
  earlier_state_read,
  narrow_carried_state,
  narrow_final_state,
  state_transposed,
  value_heads_tiled,
  query_heads_tiled,
  decay_after_update,
  last_decay_dropped,
  narrow_sums,
  mask_after_exp,
  beta_on_value_only,
  diagonal_masked,
  gradient_not_carried,
  gradient_summed_forward,
  norm_taken_as_constant,
};

/// How the engine computes linear_attention. All choices but `bug` are lawful.
struct Style {
  Index chunk = 0;  ///< 0 for the step form.
  Bug bug = Bug::none;

  // The rest apply to chunks.
  bool scale_query = false;  ///< Scales the queries first, instead of the products that read them.
  bool base_two = false;     ///< Multiplies the sums of decays by log2(e), and uses exp2.
  /// With one decay a head: inverts the system without it, and multiplies the inverse by the decays.
  bool decay_outside_solve = false;
  /// With one decay a head: multiplies the values and q @ S by it, instead of the keys and queries.
  bool decay_values = false;
  bool decodes_in_steps = false;  ///< A sequence of one step takes the step form.
};

}  // namespace seqparity::selftest::attention
