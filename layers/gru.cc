#include "layers/spec_builder.h"

namespace seqparity {

const Layer& gru_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "gru",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("state_weight", weight, {{'D'}, {'D'}}),
                  Spec::input("gate_weight", weight, {{'D'}, {'D', 2}}).blocks("ur"),
                  Spec::input("input_weight", projection, {{'I'}, {'D', 3}}).blocks("urc").optional(),
                  Spec::input("input", data, {{'T'}, {'D', 3}}).ragged().blocks("urc"),
                  Spec::input("bias", bias, {{'D', 3}}).blocks("urc").optional(),
                  Spec::input("state_bias", bias, {{'D'}}).optional("linear_before_reset"),
                  Spec::input("h0", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("hidden", data, {{'T'}, {'D'}}).ragged(),
                  Spec::output("final_hidden", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("batch_gate", intermediate, {{'T'}, {'D', 3}})
                      .batch_ordered()
                      .blocks("urc")
                      .optional(),
                  Spec::output("batch_reset_hidden_prev", intermediate, {{'T'}, {'D'}})
                      .batch_ordered()
                      .optional(),
                  Spec::output("batch_hidden", intermediate, {{'T'}, {'D'}}).batch_ordered().optional(),
              },
          .attributes =
              {
                  AttributeSpec::flag("reverse"),
                  AttributeSpec::flag("origin_mode"),
                  AttributeSpec::flag("linear_before_reset"),
                  AttributeSpec::recurrent_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::recurrent_activation("activation", Activation::tanh),
              },
          .recurrent = true,
      }
          .with_gradients();
  return layer;
}

}  // namespace seqparity
