#include "oracle/projection.h"

namespace seqparity::oracle {
namespace {

/// Where gru and gated_recurrent keep the same things.
struct Names {
  const char* gate_weight;
  const char* state_weight;
  const char* initial_state;
  const char* final_state;
  bool flat;
};

class GruBound {
 public:
  GruBound(Derivation& derivation, const Names& names)
      : derivation_(derivation),
        rules_(derivation.rules),
        attributes_(derivation.subject.attributes),
        names_(names),
        width_(derivation.sizes['D']),
        state_weight_start_(names.flat ? 2 * width_ * width_ : 0),
        steps_(derivation.subject),
        projection_(derivation, steps_, 3 * width_),
        hidden_(derivation, steps_, "hidden", names.initial_state),
        gate_weight_(rules_, derivation.input(names.gate_weight).matrix(width_, 2 * width_)),
        state_weight_(rules_,
                      derivation.input(names.state_weight).matrix(width_, width_, state_weight_start_)),
        state_bias_(derivation.input("state_bias").matrix(1, width_)),
        gates_(derivation.sizes['T'], 3 * width_),
        inner_(derivation.sizes['T'], width_) {
    hidden_.also_shown_by(derivation.shown("batch_hidden"));
  }

  void forward() {
    for (Index step = 0; step < steps_.count(); ++step) {
      const Balls previous = hidden_.before(step);
      bound_gates(step, previous);
      bound_outputs(step, previous);
    }
    hidden_.bound_final(derivation_.balls(names_.final_state));
    if (Balls* bound = derivation_.balls("batch_gate")) *bound = gates_;
  }

  void backward() {
    WeightGradient gate_weight(derivation_, std::string("grad_") + names_.gate_weight, width_, 2 * width_);
    WeightGradient state_weight(derivation_, std::string("grad_") + names_.state_weight, width_, width_,
                                state_weight_start_);
    RowSum state_bias(derivation_, "grad_state_bias");
    Grid<Sum> carry = initial_carry(derivation_, steps_, "grad_final_hidden");

    for (Index step = steps_.count() - 1; step >= 0; --step) {
      const Index live = steps_.live(step);
      Gradients gradients{hidden_.before(step), Balls(live, 3 * width_), Balls(live, 3 * width_),
                          Balls(live, width_)};
      through_blend(step, gradients, carry);
      attributes_.linear_before_reset ? through_late_reset(step, gradients, carry)
                                      : through_early_reset(step, gradients, carry);
      add_product(carry, Operand(rules_, gradients.seen, 0, 2 * width_), gate_weight_);

      projection_.add_gradients(step, gradients.derived, gradients.seen);
      gate_weight.add(gradients.previous, gradients.seen);
      if (attributes_.linear_before_reset) {
        state_weight.add(gradients.previous, gradients.inner);
        for (Index rank = 0; rank < live; ++rank) {
          for (Index j = 0; j < width_; ++j) state_bias.add(j, gradients.inner(rank, j));
        }
      } else {
        state_weight.add(gradients.inner, gradients.seen, 2 * width_);
      }
    }

    bound_initial_state(derivation_, steps_, carry, "grad_h0");
    const Index stores = stores_of(derivation_, steps_);
    gate_weight.finish(stores);
    state_weight.finish(stores);
    state_bias.finish(stores);
    projection_.finish(stores);
  }

 private:
  /// One backward step, by rank.
  struct Gradients {
    Balls previous;  ///< h'
    Balls derived;   ///< The bounds on the gate gradients.
    Balls seen;      ///< The kernel's own, where they show.
    Balls inner;     ///< With linear_before_reset, the gradient of the linear part; otherwise r * h'.
  };

  struct Blend {
    Formula keep, take, difference;
  };

  Blend blend(const Ball& u, const Ball& previous, const Ball& c) const {
    if (attributes_.origin_mode) return {u, one_minus(u), previous - c};
    return {one_minus(u), u, c - previous};
  }

  void bound_gates(Index step, const Balls& previous) {
    const bool late_reset = attributes_.linear_before_reset;
    Grid<Sum> sums = projection_.sums(step);
    const Operand state(rules_, previous);
    Product(rules_, state, gate_weight_).add_to(sums);
    Balls reset(late_reset ? 0 : previous.rows(), width_);
    for (Index rank = 0; rank < previous.rows(); ++rank) {
      Ball* gates = gates_.row(steps_.batch_row(step, rank));
      for (Index j = 0; j < 2 * width_; ++j) {
        gates[j] = rules_.activate(attributes_.gate_activation, rules_.total(sums(rank, j)));
      }
      for (Index j = 0; j < width_ && !late_reset; ++j) {
        reset(rank, j) =
            rules_.rounded(Rules::gating(gates[width_ + j], previous(rank, j)) * previous(rank, j), 1);
      }
    }

    const Product candidate = late_reset ? Product(rules_, state, state_weight_)
                                         : Product(rules_, Operand(rules_, reset), state_weight_);
    for (Index rank = 0; rank < previous.rows(); ++rank) {
      Ball* gates = gates_.row(steps_.batch_row(step, rank));
      Ball* inner = inner_.row(steps_.batch_row(step, rank));
      for (Index j = 0; j < width_; ++j) {
        Sum& sum = sums(rank, 2 * width_ + j);
        if (late_reset) {
          Sum linear;
          candidate.add_to(linear, rank, j);
          rules_.add(linear, state_bias_(0, j));
          inner[j] = rules_.total(linear);
          rules_.add(sum, rules_.rounded(Rules::gating(gates[width_ + j], inner[j]) * inner[j], 1));
        } else {
          inner[j] = reset(rank, j);
          candidate.add_to(sum, rank, j);
        }
        gates[2 * width_ + j] = rules_.activate(attributes_.activation, rules_.total(sum));
      }
    }
  }

  void bound_outputs(Index step, const Balls& previous) {
    Balls* hidden = derivation_.balls("hidden");
    Balls* batch_hidden = derivation_.balls("batch_hidden");
    Balls* batch_reset = derivation_.balls("batch_reset_hidden_prev");
    const bool repeats = static_cast<bool>(derivation_.shown("hidden"));
    for (Index rank = 0; rank < previous.rows(); ++rank) {
      const Index batch_row = steps_.batch_row(step, rank);
      const Ball* gates = gates_.row(batch_row);
      for (Index j = 0; j < width_; ++j) {
        const Ball &u = gates[j], &c = gates[2 * width_ + j], &p = previous(rank, j);
        const Blend parts = blend(u, p, c);
        Formula exact = parts.keep * p + parts.take * c;
        // u is one value in both products, and the monomials cover a blend written from either end. The
        // longest, c + (1 - u) * (h - c), rounds four times.
        exact.rad =
            parts.keep.mag() * p.rad + parts.take.mag() * c.rad + u.rad * std::abs(parts.difference.mid);
        exact.big = (1 + u.mag()) * (p.mag() + c.mag());
        const Ball h = rules_.rounded(exact, 4);

        hidden_.carry(step, rank, j, h);
        if (hidden != nullptr) (*hidden)(steps_.row(step, rank), j) = h;
        if (batch_hidden != nullptr) (*batch_hidden)(batch_row, j) = repeats ? hidden_.at(step, rank, j) : h;
        if (batch_reset != nullptr)
          (*batch_reset)(batch_row, j) = rules_.rounded(Rules::gating(gates[width_ + j], p) * p, 1);
      }
    }
  }

  Ball record(Gradients& gradients, Index step, Index rank, Index column, const Ball& derived) const {
    gradients.derived(rank, column) = derived;
    return gradients.seen(rank, column) = projection_.gradient(steps_.row(step, rank), column, derived);
  }

  /// Closes the carry, bounds the gradients of u and c, and starts the next carry.
  void through_blend(Index step, Gradients& gradients, Grid<Sum>& carry) const {
    const Source upstream = derivation_.input("grad_hidden");
    for (Index rank = 0; rank < steps_.live(step); ++rank) {
      const Ball* gates = gates_.row(steps_.batch_row(step, rank));
      for (Index j = 0; j < width_; ++j) {
        rules_.add(carry(rank, j), upstream[steps_.row(step, rank) * width_ + j]);
        Ball dh = rules_.total(carry(rank, j));
        const Ball &u = gates[j], &c = gates[2 * width_ + j];
        const Blend parts = blend(u, gradients.previous(rank, j), c);
        const Formula to_candidate = parts.take * rules_.slope(attributes_.activation, c);

        record(gradients, step, rank, j,
               rules_.rounded(dh * parts.difference * rules_.slope(attributes_.gate_activation, u), 6));
        constexpr int kCandidateRoundings = 6;
        const Ball seen = record(gradients, step, rank, 2 * width_ + j,
                                 rules_.rounded(dh * to_candidate, kCandidateRoundings));
        if (projection_.shows_gradients())
          dh = rules_.narrowed(dh, rules_.quotient(dh, to_candidate, seen, kCandidateRoundings));
        carry(rank, j) = {};
        rules_.add(carry(rank, j), rules_.rounded(dh * parts.keep, 4));
      }
    }
  }

  void through_late_reset(Index step, Gradients& gradients, Grid<Sum>& carry) const {
    for (Index rank = 0; rank < steps_.live(step); ++rank) {
      const Index batch_row = steps_.batch_row(step, rank);
      for (Index j = 0; j < width_; ++j) {
        const Ball &r = gates_(batch_row, width_ + j), &dc = gradients.seen(rank, 2 * width_ + j);
        record(gradients, step, rank, width_ + j,
               rules_.rounded(dc * inner_(batch_row, j) * rules_.slope(attributes_.gate_activation, r), 5));
        gradients.inner(rank, j) = rules_.rounded(dc * r, 1);
      }
    }
    add_product(carry, Operand(rules_, gradients.inner), state_weight_);
  }

  void through_early_reset(Index step, Gradients& gradients, Grid<Sum>& carry) const {
    const Product back(rules_, Operand(rules_, gradients.seen, 2 * width_, width_), state_weight_,
                       Transposed::right);
    for (Index rank = 0; rank < steps_.live(step); ++rank) {
      const Index batch_row = steps_.batch_row(step, rank);
      for (Index j = 0; j < width_; ++j) {
        Sum sum;
        back.add_to(sum, rank, j);
        const Ball d_reset = rules_.total(sum);
        const Ball& r = gates_(batch_row, width_ + j);
        record(gradients, step, rank, width_ + j,
               rules_.rounded(
                   d_reset * gradients.previous(rank, j) * rules_.slope(attributes_.gate_activation, r), 5));
        rules_.add(carry(rank, j), rules_.rounded(d_reset * r, 1));
        gradients.inner(rank, j) = inner_(batch_row, j);
      }
    }
  }

  void add_product(Grid<Sum>& carry, const Operand& gradient, const Operand& weight) const {
    Product(rules_, gradient, weight, Transposed::right).add_to(carry);
  }

  Derivation& derivation_;
  const Rules& rules_;
  const Attributes& attributes_;
  Names names_;
  Index width_;
  Index state_weight_start_;
  Steps steps_;
  Projection projection_;
  State hidden_;
  Operand gate_weight_, state_weight_;
  Balls state_bias_;
  Balls gates_;  ///< u, r, c, in batch order.
  Balls inner_;  ///< h' @ state_weight + state_bias with linear_before_reset; otherwise r * h'.
};

void derive(Derivation& derivation, const Names& names) {
  GruBound bound(derivation, names);
  bound.forward();
  if (derivation.start_backward()) bound.backward();
}

}  // namespace

void derive_gru(Derivation& derivation) {
  derive(derivation, {"gate_weight", "state_weight", "h0", "final_hidden", false});
}

void derive_gated_recurrent(Derivation& derivation) {
  derive(derivation, {"weight", "weight", "state", "final_state", true});
}

}  // namespace seqparity::oracle
