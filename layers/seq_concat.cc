#include "core/error.h"
#include "core/text.h"
#include "layers/all.h"
#include "layers/equations.h"
#include "layers/spec_builder.h"

namespace seqparity {
namespace {

void check_softmax_width(const Attributes& attributes, const Sizes& sizes, bool /*streaming*/) {
  if (attributes.activation == Activation::sequence_softmax && sizes['D'] != 1) {
    throw Error(text("sequence_softmax needs 1 column, but left has ", sizes['D']));
  }
}

}  // namespace

const Layer& seq_concat_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "seq_concat",
          .tensors =
              {
                  Spec::offsets("left_offsets"),
                  Spec::offsets("right_offsets"),
                  Spec::input("left", data, {{'L'}, {'D'}}).ragged("left_offsets"),
                  Spec::input("right", data, {{'R'}, {'D'}}).ragged("right_offsets"),
                  Spec::input("bias", bias, {{'D'}}).optional(),
                  Spec::output("output", data, {{.symbol = 'L', .plus = 'R'}, {'D'}})
                      .ragged("output_offsets"),
                  Spec::offsets("output_offsets", Role::output).optional(),
              },
          .attributes = {AttributeSpec::paddle_activation("activation")},
          .equations =
              [](Equations& cell) {
                const Value rows = cell.joined("left", "right");
                const Value output = cell.activate("activation", rows + cell.parameter("bias")[0]);
                cell.output("output", {cell.named("output", output)});
              },
          .check = check_softmax_width,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
