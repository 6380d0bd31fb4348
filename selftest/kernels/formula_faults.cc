// Kernels that compute other equations than the layer's.

#include <utility>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

/// Takes the blocks of a tensor and of its gradient to lie in the order of `letters`.
void assume_blocks(Pass& pass, const std::string& name, std::string_view letters) {
  const std::string& blocks = pass.call.layer->tensor(name).blocks;
  std::string assumed(letters);
  std::erase_if(assumed, [&](char letter) { return blocks.find(letter) == std::string::npos; });
  const Index width = pass.width();
  const auto place = [&](Index row, Index column) {
    const auto block = static_cast<Index>(assumed.find(blocks[column / width]));
    return (row * std::ssize(blocks) + block) * width + column % width;
  };
  pass.remap(name, place);
  pass.remap("grad_" + name, place);
}

Body with_gate_order(std::string_view letters) {
  return [letters](Pass& pass) {
    for (const TensorSpec& spec : pass.call.layer->tensors) {
      const bool unprojected = spec.name == "input" && pass.has("input_weight");
      if (spec.role == Role::input && !spec.blocks.empty() && !unprojected)
        assume_blocks(pass, spec.name, letters);
    }
    pass.run();
  };
}

Body with_transposed(const std::string& name) {
  return [name](Pass& pass) {
    const auto place = [rows = pass.width()](Index row, Index column) { return column * rows + row; };
    pass.remap(name, place);
    pass.remap("grad_" + name, place);
    pass.run();
  };
}

Body with_attribute(std::string_view name, int choice) {
  return [=](Pass& pass) {
    pass.call.attributes.choose(name, choice);
    pass.run();
  };
}

void add_convention(Faults faults) {
  faults.add("gru-gates-ruc", gru_layer(), "Reads the gate blocks in PyTorch's order", "gate_order",
             with_gate_order("ruc"));
  faults.add("lstm-gates-ifgo", lstm_layer(), "Reads the gate blocks in PyTorch's order", "gate_order",
             with_gate_order("ifgo"));
  faults.add("peepholes-iof", lstm_step_layer(), "Reads the peepholes in ONNX's order", "peephole_order",
             [](Pass& pass) {
               assume_blocks(pass, "peephole", "iof");
               pass.run();
             });
  faults.add("reset-after-product", gru_layer(), "Always applies the reset gate after the product",
             "attribute:linear_before_reset", with_attribute("linear_before_reset", 1));
  faults.add("update-gate-exchanged", gru_layer(), "Exchanges u and 1 - u", "attribute:origin_mode",
             [](Pass& pass) {
               pass.call.attributes.origin_mode = !pass.call.attributes.origin_mode;
               pass.run();
             });
  faults.add("state-weight-transposed", gru_layer(), "Multiplies by the transpose of state_weight",
             "weight_transposed", with_transposed("state_weight"));
  faults.add("lstm-weight-transposed", lstm_layer(), "Reads the weight as 4D rows of D", "weight_transposed",
             with_transposed("weight"));
  faults.add("weight-interleaved", gated_recurrent_layer(), "Reads the flat weight as D rows of 3D",
             "weight_interleaved", [](Pass& pass) {
               const auto place = [d = pass.width()](Index /*row*/, Index at) {
                 const Index in_state = at - 2 * d * d;
                 return in_state < 0 ? at / (2 * d) * 3 * d + at % (2 * d)
                                     : in_state / d * 3 * d + 2 * d + in_state % d;
               };
               pass.remap("weight", place);
               pass.remap("grad_weight", place);
               pass.run();
             });
  faults.add("reverse-ignored", lstm_layer(), "Always runs forwards", "attribute:reverse",
             with_attribute("reverse", 0));
  faults.add("state-activation-ignored", lstm_step_layer(), "Always squashes the cell with tanh",
             "attribute:state_activation",
             with_attribute("state_activation", static_cast<int>(Activation::tanh)));
  faults.add("activations-swapped", lstm_layer(), "Exchanges the candidate's activation and the cell's",
             "activations_swapped", [](Pass& pass) {
               std::swap(pass.call.attributes.activation, pass.call.attributes.state_activation);
               pass.run();
             });
}

void add_bias_and_peephole(Faults faults) {
  faults.add("bias-twice", lstm_layer(), "Adds the bias to both products", "doubled:bias", [](Pass& pass) {
    const Matrix<float> bias = pass.copy("bias");
    for (Index j = 0; j < bias.size(); ++j) bias(0, j) *= 2;
    pass.run();
  });
  faults.add("state-bias-lost-without-h0", gru_layer(),
             "Without h0, the first step skips the state's product, and state_bias with it",
             "ignored:state_bias", Style{.defect = Defect::first_step_skips_state_bias});
  faults.add("state-bias-outside-reset", gru_layer(), "Folds state_bias into the candidate's bias",
             "state_bias_outside_reset", [](Pass& pass) {
               const Matrix<float> extra = pass["state_bias"];
               if (!extra) return pass.run();
               const Index width = pass.width();
               const Matrix<float> bias = pass.has("bias")
                                              ? pass.copy("bias")
                                              : pass.replace("bias", Tensor(DType::float32, {3 * width}));
               for (Index j = 0; j < width; ++j) bias(0, 2 * width + j) += extra(0, j);
               pass.drop("state_bias");
               pass.run();
             });
  faults.add("peephole-outside", lstm_step_layer(), "Adds the peephole terms after the activation",
             "peephole_outside", Style{.defect = Defect::peephole_outside});
  faults.add("peephole-old-cell", lstm_layer(), "The output gate's peephole sees the previous cell",
             "peephole_old_cell", Style{.defect = Defect::peephole_old_cell});
  faults.add("backward-without-peepholes", lstm_layer(), "No gradient flows back through the peepholes",
             "backward_mishandles:peephole, ignored:peephole", [](Pass& pass) {
               if (pass.backward) pass.drop("peephole");
               pass.run();
             });
  faults.add("bias-after-activation", seq_concat_layer(), "Adds the bias after the activation",
             "bias_after_activation", [](Pass& pass) {
               const Matrix<float> bias = pass["bias"];
               if (!pass.backward) pass.drop("bias");
               pass.run();
               const Matrix<float> output = pass.result("output");
               for (Index i = 0; bias && i < output.size(); ++i) output.data()[i] += bias(0, i % bias.size());
             });
}

}  // namespace

void add_formula_faults(std::vector<SelftestKernel>& list) {
  add_convention({list, "Convention"});
  add_bias_and_peephole({list, "Bias, peephole"});
}

}  // namespace seqparity::selftest
