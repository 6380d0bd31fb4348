#include "layers/all.h"
#include "layers/cells.h"
#include "layers/spec_builder.h"

namespace seqparity {

void gru_equations(Equations& cell, Value previous, const WeightView& gate_weight,
                   const WeightView& state_weight) {
  const std::vector<Value> x = cell.input();
  const std::vector<Value> bias = cell.parameter("bias");
  const std::vector<Value> recurrent = blocks(product(previous, gate_weight), 2);
  const Value update =
      cell.named("update", cell.activate("gate_activation", sum({x[0], bias[0], recurrent[0]})));
  const Value reset =
      cell.named("reset", cell.activate("gate_activation", sum({x[1], bias[1], recurrent[1]})));

  const Value reset_previous = reset * previous;
  const Value from_state =
      cell.attributes.linear_before_reset
          ? reset * sum({product(previous, state_weight), cell.parameter("state_bias")[0]})
          : product(reset_previous, state_weight);
  const Value candidate =
      cell.named("candidate", cell.activate("activation", sum({x[2], bias[2], from_state})));
  const Value hidden =
      cell.update(previous, cell.attributes.origin_mode ? blend(candidate, previous, update)
                                                        : blend(previous, candidate, update));
  cell.output("hidden", {hidden});
  cell.output("batch_gate", {update, reset, candidate});
  cell.output("batch_reset_hidden_prev", {reset_previous});
  cell.output("batch_hidden", {hidden});
}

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
                  Spec::input("input_weight", input_weight, {{'I'}, {'D', 3}}).blocks("urc").optional(),
                  Spec::input("input", data, {{'T'}, {'D', 3}}).or_size('I').ragged().blocks("urc"),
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
                  AttributeSpec::onnx_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::onnx_activation("activation", Activation::tanh),
              },
          .extra_attributes = {AttributeSpec::threshold("clip")},
          .conventions =
              {
                  {Convention::onnx, "urc", {"origin_mode"}},
                  {Convention::pytorch, "ruc", {"origin_mode", "linear_before_reset"}},
                  {Convention::keras, "urc", {"origin_mode", "linear_before_reset"}, "linear_before_reset"},
              },
          .equations =
              [](Equations& cell) {
                gru_equations(cell, cell.state("hidden", "h0", "final_hidden"), cell.weight("gate_weight"),
                              cell.weight("state_weight"));
              },
          .recurrent = true,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
