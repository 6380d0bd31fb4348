#include "layers/spec_builder.h"

namespace seqparity {

const Layer& lstm_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "lstm",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("weight", weight, {{'D'}, {'D', 4}}).blocks("gifo"),
                  Spec::input("input_weight", projection, {{'I'}, {'D', 4}}).blocks("gifo").optional(),
                  Spec::input("input", data, {{'T'}, {'D', 4}}).ragged().blocks("gifo"),
                  Spec::input("bias", bias, {{'D', 4}}).blocks("gifo").optional(),
                  Spec::input("peephole", peephole, {{'D', 3}}).blocks("ifo").optional(),
                  Spec::input("h0", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::input("c0", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("hidden", data, {{'T'}, {'D'}}).ragged(),
                  Spec::output("cell", data, {{'T'}, {'D'}}).ragged().optional(),
                  Spec::output("final_hidden", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("final_cell", state, {{'N'}, {'D'}}).per_sequence().optional(),
              },
          .attributes =
              {
                  AttributeSpec::flag("reverse"),
                  AttributeSpec::recurrent_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::recurrent_activation("activation", Activation::tanh),
                  AttributeSpec::recurrent_activation("state_activation", Activation::tanh),
              },
          .recurrent = true,
      }
          .with_gradients();
  return layer;
}

}  // namespace seqparity
