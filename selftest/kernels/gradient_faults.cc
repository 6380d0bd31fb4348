// Kernels whose forward pass is right.

#include <algorithm>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

Body ignoring(std::string_view name) {
  return [name](Pass& pass) {
    pass.drop(name);
    pass.run();
  };
}

Body accumulating(bool accumulate) {
  return [accumulate](Pass& pass) {
    pass.call.accumulate = accumulate;
    pass.run();
  };
}

}  // namespace

void add_gradient_faults(std::vector<SelftestKernel>& list) {
  Faults faults(list, "Gradient");
  faults.add("final-state-gradient-lost", gru_layer(), "Ignores grad_final_hidden",
             "ignored:grad_final_hidden", ignoring("grad_final_hidden"));
  faults.add("final-cell-gradient-lost", lstm_layer(), "Ignores grad_final_cell", "ignored:grad_final_cell",
             ignoring("grad_final_cell"));
  faults.add("cell-gradient-lost", lstm_step_layer(), "Ignores grad_cell", "ignored:grad_cell",
             ignoring("grad_cell"));
  faults.add("grad-h0-zero", gru_layer(), "Clears grad_h0, but never computes it", "zero:grad_h0",
             [](Pass& pass) {
               const Matrix<float> gradient = pass["grad_h0"];
               if (!pass.call.accumulate) std::fill_n(gradient.data(), gradient.size(), 0.0F);
               pass.drop("grad_h0");
               pass.run();
             });
  faults.add("gradients-not-cleared", gated_recurrent_layer(), "Adds to buffers that it should overwrite",
             "gradient_added", accumulating(true));
  faults.add("gradients-overwritten", seq_concat_layer(), "Overwrites buffers that it should add to",
             "gradient_overwritten", accumulating(false));
  faults.add("bias-gradient-overwritten", lstm_layer(), "Adds to every buffer on request, but for grad_bias",
             "gradient_overwritten", [](Pass& pass) {
               const Matrix<float> gradient = pass["grad_bias"];
               std::fill_n(gradient.data(), gradient.size(), 0.0F);
               pass.run();
             });
  faults.add("saved-gates-destroyed", lstm_layer(), "Writes the gate gradients over the saved gates",
             "saved_destroyed", Style{.defect = Defect::gates_overwritten});
  faults.add("first-row-dropped", gru_layer(), "The weight gradients start from the second row",
             "row_dropped", Style{.dropped_row = 0});
  faults
      .add("row-dropped-between-chunks", lstm_layer(),
           "The weight gradients lose the row after the first 4,096", "row_dropped",
           Style{.dropped_row = 4096})
      .needs_more("more than 4,096 rows");
  faults.add("backward-assumes-tanh", gru_layer(), "Backward uses tanh's derivative for any activation",
             "backward_mishandles:activation", [](Pass& pass) {
               if (pass.backward) pass.call.attributes.activation = Activation::tanh;
               pass.run();
             });
  faults.add("relu-slope-at-zero", lstm_step_layer(), "Takes relu's slope at 0 to be 1", "slope_at_kink",
             Style{.defect = Defect::slope_one_at_kink});
  faults.add("concat-relu-slope-at-zero", seq_concat_layer(), "Takes relu's slope at 0 to be 1",
             "slope_at_kink", Style{.defect = Defect::slope_one_at_kink});
}

}  // namespace seqparity::selftest
