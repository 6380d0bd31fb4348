#include "oracle/lstm_cell.h"

namespace seqparity::oracle {

void derive_lstm_step(Derivation& derivation) {
  const Rules& rules = derivation.rules;
  const Index rows = derivation.sizes['B'];
  const Index width = derivation.sizes['D'];
  const Source input = derivation.input("input");
  const Balls previous = derivation.input("c0").matrix(rows, width);
  LstmCell element(derivation);
  Grid<LstmGates> gates(rows, width);
  Balls cell(rows, width);
  Balls hidden(rows, width);

  for (Index row = 0; row < rows; ++row) {
    std::vector<Sum> sums(4 * width);
    for (Index j = 0; j < 4 * width; ++j) rules.add(sums[j], input[row * 4 * width + j]);
    for (Index j = 0; j < width; ++j) {
      cell(row, j) = element.cell(sums.data(), j, previous(row, j), gates(row, j));
      hidden(row, j) = element.hidden(sums.data(), j, cell(row, j), gates(row, j));
    }
  }
  if (Balls* bound = derivation.balls("cell")) *bound = cell;
  if (Balls* bound = derivation.balls("hidden")) *bound = std::move(hidden);
  if (!derivation.start_backward()) return;

  const Source grad_hidden = derivation.input("grad_hidden");
  const Source grad_cell = derivation.input("grad_cell");
  const Source initial_input = derivation.initial("grad_input");
  const Source initial_c0 = derivation.initial("grad_c0");
  Balls* grad_input = derivation.balls("grad_input");
  Balls* grad_c0 = derivation.balls("grad_c0");
  for (Index row = 0; row < rows; ++row) {
    const auto record = [&](Index column, const Ball& derived) {
      if (grad_input != nullptr) {
        (*grad_input)(row, column) = derivation.accumulated(derived, initial_input[row * 4 * width + column]);
      }
      return derived;
    };
    for (Index j = 0; j < width; ++j) {
      const Index at = row * width + j;
      Sum carry;
      rules.add(carry, grad_cell[at]);
      element.backward(j, gates(row, j), previous(row, j), cell(row, j), grad_hidden[at], carry, false,
                       record);
      rules.add(carry, initial_c0[at]);
      if (grad_c0 != nullptr) (*grad_c0)(row, j) = rules.total(carry);
    }
  }
  element.finish(1);
}

}  // namespace seqparity::oracle
