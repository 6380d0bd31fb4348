#include "core/error.h"
#include "layers/all.h"
#include "layers/cells.h"
#include "layers/spec_builder.h"

namespace seqparity {
namespace {

void check_stream(const Attributes& attributes, const Sizes& /*sizes*/, bool streaming) {
  if (streaming && attributes.reverse) throw Error("a stream cannot run in reverse: drop state or reverse");
}

}  // namespace

const Layer& gated_recurrent_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "gated_recurrent",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("input", data, {{'T'}, {'D', 3}}).ragged().blocks("urc"),
                  Spec::input("weight", weight, {{'D', 3, 'D'}}),
                  Spec::input("bias", bias, {{'D', 3}}).blocks("urc").optional(),
                  Spec::input("state", state, {{'D'}}).optional().without_gradient(),
                  Spec::output("hidden", data, {{'T'}, {'D'}}).ragged(),
                  Spec::output("final_state", state, {{'D'}}).optional("state").without_gradient(),
              },
          .attributes =
              {
                  AttributeSpec::flag("reverse"),
                  {"schedule", {"batch", "sequence"}},
                  AttributeSpec::basic_activation("gate_activation", Activation::sigmoid),
                  AttributeSpec::basic_activation("activation", Activation::tanh),
              },
          .equations =
              [](Equations& cell) {
                const Index width = cell.size('D');
                gru_equations(cell, cell.state("hidden", "state", "final_state"),
                              Equations::weight("weight", width, 2 * width, 0),
                              Equations::weight("weight", width, width, 2 * width * width));
              },
          .stream_state = "state",
          .recurrent = true,
          .check = check_stream,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
