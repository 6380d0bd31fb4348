#include <algorithm>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {

// Faults in rnn, and in the extras of gru and lstm.

namespace {

Body with_changed_attributes(void (*change)(Attributes&)) {
  return [change](Pass& pass) {
    change(pass.call.attributes);
    pass.run();
  };
}

void add_rnn_faults(Faults faults) {
  faults.add(
      "rnn-always-tanh", rnn_layer(), "Ignores the activation", "attribute:activation",
      with_changed_attributes([](Attributes& attributes) { attributes.activation = Activation::tanh; }));
  faults.add("rnn-weight-transposed", rnn_layer(), "Multiplies by the transpose of the weight",
             "weight_transposed", [](Pass& pass) {
               const auto place = [width = pass.width()](Index row, Index column) {
                 return column * width + row;
               };
               pass.remap("weight", place);
               pass.remap("grad_weight", place);
               pass.run();
             });
  faults.add("rnn-state-halved", rnn_layer(), "Scales the recurrent product, as left-over dropout would",
             "formula:hidden", [](Pass& pass) {
               const Matrix<float> weight = pass.copy("weight");
               std::for_each_n(weight.data(), weight.size(), [](float& value) { value /= 2; });
               pass.run();
             });
}

void add_extra_faults(Faults faults) {
  faults
      .add("clip-ignored", gru_layer(), "Takes clip, and never clips", "attribute:clip",
           with_changed_attributes([](Attributes& attributes) { attributes.clip.reset(); }))
      .takes("clip");
  faults
      .add("input-forget-ignored", lstm_layer(), "Takes input_forget, and keeps the forget gate",
           "attribute:input_forget",
           with_changed_attributes([](Attributes& attributes) { attributes.input_forget = false; }))
      .takes("input_forget");
  faults
      .add("hard-sigmoid-of-keras", rnn_layer(), "Has a slope of 1/6 where ONNX's default is 0.2",
           "attribute:activation_alpha", with_changed_attributes([](Attributes& attributes) {
             if (attributes.activation == Activation::hard_sigmoid && !attributes.activation_alpha)
               attributes.activation_alpha = 1.0 / 6;
           }))
      .takes("hard_sigmoid");
  faults
      .add("leaky-relu-alpha-ignored", gru_layer(), "Always has the default slope below zero",
           "attribute:activation_alpha",
           with_changed_attributes([](Attributes& attributes) { attributes.activation_alpha.reset(); }))
      .takes("leaky_relu");
  faults
      .add("softsign-is-tanh", lstm_layer(), "Falls back to tanh for a cell activation that it lacks",
           "attribute:state_activation", with_changed_attributes([](Attributes& attributes) {
             if (attributes.state_activation == Activation::softsign)
               attributes.state_activation = Activation::tanh;
           }))
      .takes("softsign");
  faults
      .add("projection-transposed", lstm_layer(), "Reads the projection as PyTorch stores it",
           "formula:hidden",
           [](Pass& pass) {
             const auto place = [rows = pass["projection_weight"].rows()](Index row, Index column) {
               return column * rows + row;
             };
             pass.remap("projection_weight", place);
             pass.remap("grad_projection_weight", place);
             pass.run();
           })
      .takes("projection_weight");
  faults
      .add("projection-not-trained", lstm_layer(), "Leaves the projection's gradient zero",
           "zero:grad_projection_weight",
           [](Pass& pass) {
             const Matrix<float> gradient = pass.result("grad_projection_weight");
             if (!pass.call.accumulate) std::fill_n(gradient.data(), gradient.size(), 0);
             pass.drop("grad_projection_weight");
             pass.run();
           })
      .takes("projection_weight");
}

}  // namespace

void add_cell_faults(std::vector<SelftestKernel>& list) {
  add_rnn_faults({list, "Convention"});
  add_extra_faults({list, "Extras"});
}

}  // namespace seqparity::selftest
