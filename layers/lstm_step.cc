#include "layers/spec_builder.h"

namespace seqparity {

const Layer& lstm_step_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "lstm_step",
          .tensors =
              {
                  Spec::input("c0", state, {{'B'}, {'D'}}).per_sequence(),
                  Spec::input("input", data, {{'B'}, {'D', 4}}).per_sequence().blocks("gifo"),
                  Spec::input("peephole", peephole, {{'D', 3}}).blocks("ifo").optional(),
                  Spec::output("hidden", data, {{'B'}, {'D'}}).per_sequence(),
                  Spec::output("cell", data, {{'B'}, {'D'}}).per_sequence(),
              },
          .attributes =
              {
                  AttributeSpec::recurrent_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::recurrent_activation("activation", Activation::tanh),
                  AttributeSpec::recurrent_activation("state_activation", Activation::tanh),
              },
      }
          .with_gradients();
  return layer;
}

}  // namespace seqparity
