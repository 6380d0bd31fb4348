// Faults that need a rare size, value or combination to show.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <thread>

#include "core/sequence_to_batch.h"
#include "layers/all.h"
#include "reference/rows.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

void add_limits(Faults& faults) {
  faults
      .add("second-block-reuses-h0", gru_layer(), "Indexes h0 by the position in a block of 64 sequences",
           "last_sequences, crosses_sequences",
           [](Pass& pass) {
             std::vector<Index> rows = first_indices(pass.sequences());
             for (Index& s : rows) s %= 64;
             pass.remap_rows("h0", rows);
             pass.run();
           })
      .needs_more("more than 64 sequences");
  faults
      .add("step-counter-wraps", lstm_layer(), "Finds the input row with an 8-bit step", "last_steps",
           [](Pass& pass) {
             std::vector<Index> rows(pass["input"].rows());
             for (Index s = 0; s < pass.sequences(); ++s) {
               const auto row_at = [&](Index t) {
                 return reference::row_at(pass.offsets(), s, t, pass.call.attributes.reverse);
               };
               for (Index t = 0; t < pass.length(s); ++t)
                 rows[row_at(t)] = row_at(static_cast<std::uint8_t>(t));
             }
             pass.remap_rows("input", rows);
             pass.run();
           })
      .needs_more("more than 256 steps");
  faults.add("hangs-with-idle-threads", lstm_step_layer(),
             "Waits for every thread, but starts only one a row", "hangs, depends_on_threads",
             [](Pass& pass) {
               const Index started = std::clamp<Index>(pass["c0"].rows(), 1, pass.call.options.threads);
               while (started < pass.call.options.threads)
                 std::this_thread::sleep_for(std::chrono::seconds(1));
               pass.run();
             });
}

void add_combinations(Faults& faults) {
  faults.add("one-variant-lacks-origin-mode", gru_layer(),
             "The kernel for reverse with linear_before_reset ignores origin_mode", "attribute:origin_mode",
             [](Pass& pass) {
               Attributes& attributes = pass.call.attributes;
               if (attributes.reverse && attributes.linear_before_reset) attributes.origin_mode = false;
               pass.run();
             });
  faults.add("projection-path-lacks-bias", lstm_layer(), "Forgets the bias when it has an input_weight",
             "ignored:bias", [](Pass& pass) {
               if (pass.has("input_weight")) pass.drop("bias");
               pass.run();
             });
  faults.add("batch-gate-in-input-order", gru_layer(), "Returns batch_gate in the order of the input",
             "input_order:batch_gate", [](Pass& pass) {
               pass.remap_rows("batch_gate",
                               sequence_to_batch(pass.offsets(), pass.call.attributes.reverse).batch_rows);
               pass.run();
             });
  faults.add("batch-ties-reversed", gru_layer(),
             "batch_hidden ranks equal lengths from the last to the first", "", [](Pass& pass) {
               const BatchLayout layout = sequence_to_batch(pass.offsets());
               const auto length = [&](Index rank) { return pass.length(layout.batch_order[rank]); };
               std::vector<Index> rows = first_indices(pass["input"].rows());
               for (Index first = 0, end = 0; first < pass.sequences(); first = end) {
                 while (end < pass.sequences() && length(end) == length(first)) ++end;
                 for (Index t = 0; t < length(first); ++t) {
                   const auto step = rows.begin() + layout.batch_offsets[t];
                   std::reverse(step + first, step + end);
                 }
               }
               pass.remap_rows("batch_hidden", rows);
               pass.run();
             });
}

void add_nan_handling(Faults& faults) {
  faults.add("relu-drops-nan", seq_concat_layer(), "Computes relu with fmax", "drops_nan",
             Style{.relu = [](float x) { return std::fmax(x, 0.0F); }});
  faults.add("tanh-drops-nan", lstm_step_layer(), "Limits tanh's argument with fmin and fmax", "drops_nan",
             Style{.tanh = [](float x) { return std::tanh(std::fmin(std::fmax(x, -20.0F), 20.0F)); }});
  faults.add("mask-spreads-nan", gated_recurrent_layer(),
             "Resets the state between sequences by multiplying it by 0", "crosses_sequences, state_leaks",
             [](Pass& pass) {
               pass.run();
               if (pass.backward || pass.has("state")) return;
               // Once the state is not finite, every later row is NaN: the product mixes all its columns.
               const Matrix<float> hidden = pass["hidden"];
               float poison = 0;
               for (Index s = 0; s < pass.sequences(); ++s) {
                 if (pass.length(s) == 0) continue;
                 if (std::isnan(poison))
                   std::fill(hidden.row(pass.offsets()[s]), hidden.row(pass.offsets()[s + 1]), poison);
                 const Index last =
                     reference::row_at(pass.offsets(), s, pass.length(s) - 1, pass.call.attributes.reverse);
                 for (Index j = 0; j < hidden.columns(); ++j) poison += 0 * hidden(last, j);
               }
             });
}

}  // namespace

void add_other_faults(std::vector<SelftestKernel>& list) {
  Faults faults(list, "Other");
  add_limits(faults);
  add_combinations(faults);
  add_nan_handling(faults);
}

}  // namespace seqparity::selftest
