// Kernels that touch the wrong memory, or too little of the right one.

#include <algorithm>
#include <cstdint>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"
#include "selftest/kernels/raw_access.h"

namespace seqparity::selftest {
namespace {

constexpr Index kTile = 8;

/// Only that many rows and columns of an output reach the caller.
void write_only(Pass& pass, std::string_view name, Index rows, Index columns) {
  const Matrix<float> output = pass.result(name);
  if (!output) return;
  pass.remap(name, [&](Index i, Index j) { return i < rows && j < columns ? i * output.columns() + j : -1; });
}

/// Scales what the buffer held by zero instead of ignoring it, as a product with beta = 0 may.
Body scaling_old_contents(std::string_view name) {
  return [name](Pass& pass) {
    const Matrix<float> result = pass.result(name);
    const std::vector<float> old(result.data(), result.data() + result.size());
    pass.run();
    for (Index i = 0; i < result.size(); ++i) result.data()[i] += 0 * old[i];
  };
}

void add_width(Faults faults) {
  faults.add("last-tile-dropped", seq_concat_layer(), "Copies whole tiles of 8 columns only",
             "last_columns, unwritten", [](Pass& pass) {
               write_only(pass, "output", pass["output"].rows(), pass["output"].columns() / kTile * kTile);
               pass.run();
             });
  faults.add("first-128-columns-only", lstm_step_layer(), "Launches one block of 128 threads a row",
             "last_columns, unwritten", [](Pass& pass) {
               write_only(pass, "hidden", pass["c0"].rows(), 128);
               write_only(pass, "cell", pass["c0"].rows(), 128);
               pass.run();
             });
  faults.add("remainder-loop-lacks-bias", lstm_layer(),
             "The loop after the whole tiles of 8 forgets the bias", "last_columns", [](Pass& pass) {
               const Index width = pass.width();
               const Index tiled = width < kTile ? width : width / kTile * kTile;
               pass.remap("bias", [&](Index /*row*/, Index j) { return j % width < tiled ? j : -1; });
               pass.run();
             });
  faults.add("product-drops-remainder", gru_layer(), "Above 32 terms, a product takes whole groups of 4 only",
             "", [](Pass& pass) {
               const Index width = pass.width();
               const Index taken = width > 32 ? width / 4 * 4 : width;
               pass.remap("state_weight", [&](Index k, Index j) { return k < taken ? k * width + j : -1; });
               pass.run();
             });
  faults.add("aligned-loads", gru_layer(), "Uses aligned loads whenever the width is a multiple of 4",
             "needs_alignment", [](Pass& pass) {
               if (pass.width() % 4 == 0) aligned_load(pass["state_weight"].data());
               pass.run();
             });
  faults.add("width-one-broadcasts", gru_layer(),
             "At D = 1 a squeezed gate_weight gives both gates one weight", "width_one", [](Pass& pass) {
               if (pass.width() == 1) pass.remap("gate_weight", [](Index, Index) { return Index{0}; });
               pass.run();
             });
}

void add_stale_memory(Faults faults) {
  faults.add("odd-row-unwritten", lstm_step_layer(), "Works on pairs of rows, and forgets the one left over",
             "unwritten, last_sequences", [](Pass& pass) {
               const Index rows = pass["c0"].rows();
               write_only(pass, "hidden", rows == 1 ? 1 : rows / 2 * 2, pass.width());
               write_only(pass, "cell", rows == 1 ? 1 : rows / 2 * 2, pass.width());
               pass.run();
             });
  faults.add("empty-final-state-unwritten", gru_layer(),
             "Writes a final state only from inside the step loop", "unwritten, empty_sequences",
             [](Pass& pass) {
               std::vector<Index> rows = first_indices(pass.sequences());
               for (Index& s : rows) s = pass.length(s) == 0 ? -1 : s;
               pass.remap_rows("final_hidden", rows);
               pass.run();
             });
  faults.add("scratch-not-cleared", gated_recurrent_layer(),
             "Only a bias resets the scratch row that holds the last call's input", "state_survives",
             [](Pass& pass) {
               if (pass.backward) return pass.run();
               thread_local std::vector<double> scratch;
               const Matrix<float> input = pass["input"];
               scratch.resize(input.columns());
               if (!pass.has("bias"))
                 pass.replace("bias", Tensor(DType::float32, {input.columns()}, scratch));
               pass.run();
               if (input.rows() > 0)
                 std::copy_n(input.row(input.rows() - 1), input.columns(), scratch.begin());
             });
  faults.add("output-scaled-by-zero", outer_product_layer(), "Computes 0 * old + new", "reads_output_buffer",
             scaling_old_contents("output"));
  faults.add("gradient-scaled-by-zero", lstm_layer(), "Clears grad_weight by multiplying it by 0",
             "reads_output_buffer", scaling_old_contents("grad_weight"));
}

void add_index_overflow(Faults faults) {
  faults
      .add("32-bit-element-count", outer_product_layer(), "Counts the output's elements in an int",
           "index_overflow, unwritten",
           [](Pass& pass) {
             const Matrix<float> output = pass["output"];
             const Index counted = std::max(static_cast<std::int32_t>(output.size()), 0);
             if (counted != output.size()) {
               for (auto& [name, buffer] : pass.call.tensors) buffer.shape[0] = counted / output.columns();
             }
             pass.run();
           })
      .needs_large();
}

void add_stray_access(Faults faults) {
  faults.add("reads-past-input", lstm_step_layer(), "Loads one element ahead, also after the last",
             "out_of_bounds:input", [](Pass& pass) {
               const Matrix<float> input = pass["input"];
               if (input.size() > 0) raw_load(input.data(), input.size());
               pass.run();
             });
  faults.add("reads-before-hidden", gru_layer(), "Backward loads the row before the first, and discards it",
             "out_of_bounds:hidden", [](Pass& pass) {
               if (pass.backward && pass["hidden"].size() > 0) raw_load(pass["hidden"].data(), -1);
               pass.run();
             });
  faults.add("writes-past-output", outer_product_layer(), "Stores pairs, also when one element is left",
             "out_of_bounds:output", [](Pass& pass) {
               pass.run();
               const Matrix<float> output = pass.result("output");
               if (output.size() % 2 == 1) raw_store(output.data(), output.size(), 0);
             });
  faults.add("bias-added-in-place", gated_recurrent_layer(), "Adds the bias to the caller's input",
             "modifies_input", [](Pass& pass) {
               const Matrix<float> input = pass["input"], bias = pass["bias"];
               if (pass.backward || !bias) return pass.run();
               for (Index i = 0; i < input.size(); ++i) input.data()[i] += bias(0, i % bias.size());
               pass.drop("bias");
               pass.run();
             });
  faults.add("upstream-used-as-scratch", lstm_step_layer(),
             "Leaves the gradient of c0 in the caller's grad_cell", "modifies_input", [](Pass& pass) {
               pass.run();
               const Matrix<float> upstream = pass["grad_cell"], result = pass["grad_c0"];
               if (upstream && result) std::copy_n(result.data(), result.size(), upstream.data());
             });
}

}  // namespace

void add_memory_faults(std::vector<SelftestKernel>& list) {
  add_width({list, "Width"});
  add_stale_memory({list, "Stale memory"});
  add_index_overflow({list, "Index overflow"});
  add_stray_access({list, "Other"});
}

}  // namespace seqparity::selftest
