#include "oracle/lstm_cell.h"
#include "oracle/projection.h"

namespace seqparity::oracle {
namespace {

class LstmBound {
 public:
  explicit LstmBound(Derivation& derivation)
      : derivation_(derivation),
        rules_(derivation.rules),
        width_(derivation.sizes['D']),
        steps_(derivation.subject),
        projection_(derivation, steps_, 4 * width_),
        hidden_(derivation, steps_, "hidden", "h0"),
        cell_(derivation, steps_, "cell", "c0"),
        element_(derivation),
        weight_(rules_, derivation.input("weight").matrix(width_, 4 * width_)),
        gates_(derivation.sizes['T'], width_) {}

  void forward() {
    for (Index step = 0; step < steps_.count(); ++step) forward_step(step);
    hidden_.bound_final(derivation_.balls("final_hidden"));
    cell_.bound_final(derivation_.balls("final_cell"));
  }

  void backward() {
    WeightGradient weight(derivation_, "grad_weight", width_, 4 * width_);
    Grid<Sum> hidden_carry = initial_carry(derivation_, steps_, "grad_final_hidden");
    Grid<Sum> cell_carry = initial_carry(derivation_, steps_, "grad_final_cell");
    for (Index step = steps_.count() - 1; step >= 0; --step) {
      const Balls seen = backward_step(step, hidden_carry, cell_carry);
      Product(rules_, Operand(rules_, seen), weight_, Transposed::right).add_to(hidden_carry);
      weight.add(hidden_.before(step), seen);
    }
    bound_initial_state(derivation_, steps_, hidden_carry, "grad_h0");
    bound_initial_state(derivation_, steps_, cell_carry, "grad_c0");
    const Index stores = stores_of(derivation_, steps_);
    weight.finish(stores);
    element_.finish(stores);
    projection_.finish(stores);
  }

 private:
  void forward_step(Index step) {
    Balls* hidden_bound = derivation_.balls("hidden");
    Balls* cell_bound = derivation_.balls("cell");
    Grid<Sum> sums = projection_.sums(step);
    Product(rules_, Operand(rules_, hidden_.before(step)), weight_).add_to(sums);
    for (Index rank = 0; rank < sums.rows(); ++rank) {
      const Index row = steps_.row(step, rank);
      for (Index j = 0; j < width_; ++j) {
        LstmGates& gates = gates_(steps_.batch_row(step, rank), j);
        Ball c = element_.cell(sums.row(rank), j, cell_.at(step - 1, rank, j), gates);
        if (cell_bound != nullptr) (*cell_bound)(row, j) = c;
        cell_.carry(step, rank, j, c);

        if (cell_.visible()) c = cell_.at(step, rank, j);
        const Ball h = element_.hidden(sums.row(rank), j, c, gates);
        if (hidden_bound != nullptr) (*hidden_bound)(row, j) = h;
        hidden_.carry(step, rank, j, h);

        if (cell_.visible() || !hidden_.visible()) continue;
        cell_.carry(step, rank, j, element_.narrowed(c, gates, hidden_.at(step, rank, j)));
      }
    }
  }

  /// Gives the gate gradients as later work sees them.
  Balls backward_step(Index step, Grid<Sum>& hidden_carry, Grid<Sum>& cell_carry) {
    const Source grad_hidden = derivation_.input("grad_hidden");
    const Source grad_cell = derivation_.input("grad_cell");
    Balls derived(steps_.live(step), 4 * width_);
    Balls seen(steps_.live(step), 4 * width_);
    for (Index rank = 0; rank < seen.rows(); ++rank) {
      const Index row = steps_.row(step, rank);
      const auto record = [&](Index column, const Ball& bound) {
        derived(rank, column) = bound;
        return seen(rank, column) = projection_.gradient(row, column, bound);
      };
      for (Index j = 0; j < width_; ++j) {
        rules_.add(hidden_carry(rank, j), grad_hidden[row * width_ + j]);
        rules_.add(cell_carry(rank, j), grad_cell[row * width_ + j]);
        element_.backward(j, gates_(steps_.batch_row(step, rank), j), cell_.at(step - 1, rank, j),
                          cell_.at(step, rank, j), rules_.total(hidden_carry(rank, j)), cell_carry(rank, j),
                          projection_.shows_gradients(), record);
        hidden_carry(rank, j) = {};
      }
    }
    projection_.add_gradients(step, derived, seen);
    return seen;
  }

  Derivation& derivation_;
  const Rules& rules_;
  Index width_;
  Steps steps_;
  Projection projection_;
  State hidden_, cell_;
  LstmCell element_;
  Operand weight_;
  Grid<LstmGates> gates_;  ///< In batch order.
};

}  // namespace

void derive_lstm(Derivation& derivation) {
  LstmBound bound(derivation);
  bound.forward();
  if (derivation.start_backward()) bound.backward();
}

}  // namespace seqparity::oracle
