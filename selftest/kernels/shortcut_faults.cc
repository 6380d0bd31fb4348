// Kernels with a second path, for some sizes or values, that is wrong where the first is right.

#include <algorithm>
#include <cstdint>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

bool is_zero(const float* row, Index width) {
  return std::all_of(row, row + width, [](float value) { return value == 0; });
}

bool is_aligned(const float* data) { return reinterpret_cast<std::uintptr_t>(data) % 16 == 0; }

}  // namespace

void add_shortcut_faults(std::vector<SelftestKernel>& list) {
  Faults faults(list, "Other");
  faults.add("input-product-stops-at-256", gru_layer(), "The input's product takes one block of 256 terms",
             "", [](Pass& pass) {
               const Index columns = pass["input_weight"].columns();
               pass.remap("input_weight", [&](Index k, Index j) { return k < 256 ? k * columns + j : -1; });
               pass.run();
             });
  faults
      .add("large-product-lacks-bias", lstm_layer(),
           "The path for 32 sequences and 128 columns forgets the bias", "ignored:bias",
           [](Pass& pass) {
             if (pass.sequences() >= 32 && pass.width() >= 128) pass.drop("bias");
             pass.run();
           })
      .needs_more("32 sequences");
  faults.add("first-state-speaks-for-all", gru_layer(), "Skips h0 if its first row is zero", "ignored:h0",
             [](Pass& pass) {
               const Matrix<float> h0 = pass["h0"];
               if (h0.rows() > 0 && is_zero(h0.row(0), h0.columns())) pass.drop("h0");
               pass.run();
             });
  faults.add("one-pointer-speaks-for-all", lstm_step_layer(),
             "If the input is aligned, reads c0 from the aligned address at or after it", "needs_alignment",
             [](Pass& pass) {
               const Matrix<float> c0 = pass["c0"];
               if (pass.width() % 4 == 0 && is_aligned(pass["input"].data()) && !is_aligned(c0.data()))
                 pass.remap("c0", [&](Index i, Index j) { return (i * c0.columns() + j + 3) % c0.size(); });
               pass.run();
             });
  faults.add("weight-known-by-its-ends", gated_recurrent_layer(),
             "Packs the weight again only if its size, or its first or last element, changes",
             "stale_weights", [](Pass& pass) {
               thread_local std::vector<float> packed;
               const Matrix<float> weight = pass["weight"];
               const std::vector<float> given(weight.data(), weight.data() + weight.size());
               if (given.size() != packed.size() || given.front() == 0 || given.front() != packed.front() ||
                   given.back() != packed.back())
                 packed = given;
               pass.call.tensors["weight"].data = packed.data();
               pass.run();
             });
}

}  // namespace seqparity::selftest
