#include "layers/all.h"
#include "layers/equations.h"
#include "layers/spec_builder.h"

namespace seqparity {

const Layer& outer_product_layer() {
  using enum Content;
  static const Layer layer =
      Layer{
          .name = "outer_product",
          .tensors =
              {
                  Spec::input("left", data, {{'B'}, {'M'}}).per_sequence(),
                  Spec::input("right", data, {{'B'}, {'K'}}).per_sequence(),
                  Spec::output("output", data, {{'B'}, {.symbol = 'M', .times = 'K'}}).per_sequence(),
              },
          .equations =
              [](Equations& cell) {
                const Value left = cell.rows("left");
                cell.output("output", {cell.named("output", outer(left, cell.rows("right")))});
              },
      }
          .completed();
  return layer;
}

}  // namespace seqparity
