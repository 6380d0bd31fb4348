#include "layers/all.h"
#include "layers/cells.h"
#include "layers/spec_builder.h"

namespace seqparity {

Value lstm_cell(Equations& cell, GateTerms& terms, const std::vector<Value>& peephole, Value previous) {
  terms[1].push_back(peephole[0] * previous);
  terms[2].push_back(peephole[1] * previous);
  const Value candidate = cell.named("candidate", cell.activate("activation", sum(terms[0])));
  const Value input_gate = cell.named("input_gate", cell.activate("gate_activation", sum(terms[1])));
  if (cell.attributes.input_forget) return blend(previous, candidate, input_gate);
  const Value forget_gate = cell.named("forget_gate", cell.activate("gate_activation", sum(terms[2])));
  return input_gate * candidate + forget_gate * previous;
}

Value lstm_hidden(Equations& cell, GateTerms& terms, const std::vector<Value>& peephole, Value new_cell) {
  terms[3].push_back(peephole[2] * new_cell);
  const Value output_gate = cell.named("output_gate", cell.activate("gate_activation", sum(terms[3])));
  return output_gate * cell.activate("state_activation", new_cell);
}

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
                  AttributeSpec::basic_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::basic_activation("activation", Activation::tanh),
                  AttributeSpec::basic_activation("state_activation", Activation::tanh),
              },
          .equations =
              [](Equations& cell) {
                GateTerms terms;
                for (const Value& x : cell.input()) terms.push_back({x});
                const std::vector<Value> peephole = cell.parameter("peephole");
                const Value new_cell = cell.named("cell", lstm_cell(cell, terms, peephole, cell.rows("c0")));
                cell.output("hidden", {cell.named("hidden", lstm_hidden(cell, terms, peephole, new_cell))});
                cell.output("cell", {new_cell});
              },
      }
          .completed();
  return layer;
}

}  // namespace seqparity
