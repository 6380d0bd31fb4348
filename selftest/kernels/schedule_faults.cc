// Kernels whose results depend on earlier calls, or on how the work is divided.

#include <algorithm>
#include <cfenv>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

/// The output rows that a concat writes when each group of `threads` sequences shares one cursor and the
/// threads take turns. That is one outcome of the race, without the race.
std::vector<Index> rows_from_shared_cursor(Offsets left, Offsets right, Index threads) {
  const Index sequences = left.size() - 1;
  const auto start = [&](Index s) { return left[s] + right[s]; };
  std::vector<Index> rows(start(sequences));
  Index cursor = 0;
  for (Index first = 0; first < sequences; first += threads) {
    const Index end = std::min(first + threads, sequences);
    for (Index t = 0; cursor < start(end); ++t) {
      for (Index s = first; s < end; ++s) {
        if (start(s) + t < start(s + 1)) rows[start(s) + t] = cursor++;
      }
    }
  }
  return rows;
}

void add_between_calls(Faults faults) {
  faults.add("packed-weights-stale", lstm_layer(),
             "Packs the weight again only if its address or size changes", "stale_weights, state_survives",
             [](Pass& pass) {
               thread_local const float* address = nullptr;
               thread_local std::vector<float> packed;
               const Matrix<float> weight = pass["weight"];
               if (weight.data() != address || weight.size() != std::ssize(packed)) {
                 address = weight.data();
                 packed.assign(address, address + weight.size());
               }
               pass.call.tensors["weight"].data = packed.data();
               pass.run();
             });
  faults.add("state-survives-call", gru_layer(), "Without h0, starts from the last call's final state",
             "state_survives", [](Pass& pass) {
               if (pass.backward) return pass.run();
               thread_local std::vector<double> state;
               const Shape shape = {pass.sequences(), pass.width()};
               state.resize(element_count(shape));
               if (!pass.has("h0")) pass.replace("h0", Tensor(DType::float32, shape, state));
               if (!pass.has("final_hidden")) pass.replace("final_hidden", Tensor(DType::float32, shape));
               pass.run();
               std::copy_n(pass["final_hidden"].data(), state.size(), state.begin());
             });
  faults.add("one-workspace-for-all", lstm_layer(), "Saves the gates in one workspace, not with the call",
             "saved_shared", [](Pass& pass) {
               thread_local Saved workspace;
               if (pass.call.saved != nullptr) pass.call.saved = &workspace;
               pass.run({});
             });
  faults.add("plan-cached-by-shape", gru_layer(), "Reads the offsets again only if the shapes change",
             "state_survives", [](Pass& pass) {
               thread_local std::vector<Index> cached;
               const Offsets offsets = pass.offsets();
               if (std::ssize(cached) != offsets.size() || cached.back() != pass["input"].rows())
                 cached.assign(offsets.begin(), offsets.end());
               pass.replace("offsets", Tensor::of_indices(cached));
               pass.run();
             });
  faults.add("rounding-mode-left-changed", outer_product_layer(), "Returns with rounding towards zero",
             "changes_float_modes", [](Pass& pass) {
               pass.run();
               std::fesetround(FE_TOWARDZERO);
             });
}

void add_order_of_work(Faults faults) {
  faults
      .add("threads-share-cursor", seq_concat_layer(), "Threads advance one output cursor between them",
           "depends_on_threads, crosses_sequences",
           [](Pass& pass) {
             if (pass.backward) return pass.run();
             pass.remap_rows(
                 "output", rows_from_shared_cursor(pass.offsets("left_offsets"),
                                                   pass.offsets("right_offsets"), pass.call.options.threads));
             pass.run();
           })
      .claims(Claim::threads);
  faults
      .add("sums-split-by-thread", lstm_layer(), "Backward keeps one partial sum a thread",
           "depends_on_threads",
           [](Pass& pass) {
             pass.run({.order = Order::split, .parts = pass.backward ? pass.call.options.threads : 1});
           })
      .claims(Claim::threads);
  faults
      .add("single-sequence-path", gru_layer(), "A batch of one takes a product that sums in another order",
           "depends_on_batch",
           [](Pass& pass) { pass.run({.order = pass.sequences() == 1 ? Order::lanes : Order::forward}); })
      .claims(Claim::batch);
  faults
      .add("inference-uses-fma", gru_layer(), "Only the inference kernel uses FMA", "depends_on_mode",
           [](Pass& pass) { pass.run({.fma = pass.call.saved == nullptr}); })
      .claims(Claim::inference);
  faults
      .add("atomic-sums", gated_recurrent_layer(),
           "Backward's partial sums meet in another order on each run", "not_repeatable",
           [](Pass& pass) {
             thread_local Index runs = 0;
             pass.run({.order = Order::split, .parts = pass.backward ? 1 + runs++ % 11 : 1});
           })
      .claims(Claim::rerun);
  faults
      .add("fused-backward-path", outer_product_layer(),
           "Sums in another order when both gradients are wanted", "depends_on_wanted",
           [](Pass& pass) {
             pass.run({.order = pass.has("grad_left") && pass.has("grad_right") ? Order::pairwise
                                                                                : Order::forward});
           })
      .claims(Claim::gradient_subset);
  faults
      .add("chunks-lose-digits", gru_layer(), "Carries more digits inside a call than final_hidden holds",
           "depends_on_chunks",
           [](Pass& pass) {
             pass.convert(DType::float64);
             pass.run();
           })
      .claims(Claim::chunks);
}

}  // namespace

void add_schedule_faults(std::vector<SelftestKernel>& list) {
  add_between_calls({list, "Between calls"});
  add_order_of_work({list, "Order of work"});
}

}  // namespace seqparity::selftest
