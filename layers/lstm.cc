#include "layers/all.h"
#include "layers/cells.h"
#include "layers/spec_builder.h"

namespace seqparity {

namespace {

void lstm_equations(Equations& cell) {
  const Value previous_hidden = cell.state("hidden", "h0", "final_hidden");
  const Value previous_cell = cell.state("cell", "c0", "final_cell");
  const std::vector<Value> x = cell.input();
  const std::vector<Value> bias = cell.parameter("bias");
  const std::vector<Value> peephole = cell.parameter("peephole");
  const std::vector<Value> recurrent = blocks(product(previous_hidden, cell.weight("weight")), 4);
  GateTerms terms;
  for (std::size_t k = 0; k < x.size(); ++k) terms.push_back({x[k], bias[k], recurrent[k]});

  const Value new_cell = cell.update(previous_cell, lstm_cell(cell, terms, peephole, previous_cell));
  Value hidden = lstm_hidden(cell, terms, peephole, new_cell);
  if (cell.has_size('P')) hidden = product(hidden, cell.weight("projection_weight"));
  cell.output("hidden", {cell.update(previous_hidden, hidden)});
  cell.output("cell", {new_cell});
}

}  // namespace

const Layer& lstm_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "lstm",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("projection_weight", projection, {{'D'}, {'P'}}).extra(),
                  Spec::input("weight", weight, {{'D'}, {'D', 4}}).or_size('P', 0).blocks("gifo"),
                  Spec::input("input_weight", input_weight, {{'I'}, {'D', 4}}).blocks("gifo").optional(),
                  Spec::input("input", data, {{'T'}, {'D', 4}}).or_size('I').ragged().blocks("gifo"),
                  Spec::input("bias", bias, {{'D', 4}}).blocks("gifo").optional(),
                  Spec::input("peephole", peephole, {{'D', 3}}).blocks("ifo").optional(),
                  Spec::input("h0", state, {{'N'}, {'D'}}).or_size('P').per_sequence().optional(),
                  Spec::input("c0", state, {{'N'}, {'D'}}).per_sequence().optional(),
                  Spec::output("hidden", data, {{'T'}, {'D'}}).or_size('P').ragged(),
                  Spec::output("cell", data, {{'T'}, {'D'}}).ragged().optional(),
                  Spec::output("final_hidden", state, {{'N'}, {'D'}}).or_size('P').per_sequence().optional(),
                  Spec::output("final_cell", state, {{'N'}, {'D'}}).per_sequence().optional(),
              },
          .attributes =
              {
                  AttributeSpec::flag("reverse"),
                  AttributeSpec::onnx_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::onnx_activation("activation", Activation::tanh),
                  AttributeSpec::onnx_activation("state_activation", Activation::tanh),
              },
          .extra_attributes = {AttributeSpec::threshold("clip"), AttributeSpec::flag("input_forget")},
          .conventions = {{Convention::onnx, "iofg iof"},
                          {Convention::pytorch, "ifgo"},
                          {Convention::keras, "ifgo"}},
          .equations = lstm_equations,
          .recurrent = true,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
