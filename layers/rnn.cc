#include "layers/all.h"
#include "layers/equations.h"
#include "layers/spec_builder.h"

namespace seqparity {
namespace {

void rnn_equations(Equations& cell) {
  const Value previous = cell.state("hidden", "h0", "final_hidden");
  const Value total =
      sum({cell.input()[0], cell.parameter("bias")[0], product(previous, cell.weight("weight"))});
  cell.output("hidden", {cell.update(previous, cell.activate("activation", total))});
}

}  // namespace

const Layer& rnn_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "rnn",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("weight", weight, {{'D'}, {'D'}}).blocks("h"),
                  Spec::input("input_weight", input_weight, {{'I'}, {'D'}}).blocks("h").optional(),
                  Spec::input("input", data, {{'T'}, {'D'}}).or_size('I').ragged().blocks("h"),
                  Spec::input("bias", bias, {{'D'}}).blocks("h").optional(),
                  Spec::input("h0", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("hidden", data, {{'T'}, {'D'}}).ragged(),
                  Spec::output("final_hidden", state, {{'N'}, {'D'}}).per_sequence().optional(),
              },
          .attributes = {AttributeSpec::flag("reverse"),
                         AttributeSpec::onnx_activation("activation", Activation::tanh)},
          .extra_attributes = {AttributeSpec::threshold("clip")},
          .conventions = {{Convention::onnx}, {Convention::pytorch}, {Convention::keras}},
          .equations = rnn_equations,
          .recurrent = true,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
