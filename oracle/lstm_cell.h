#pragma once

#include "oracle/recurrence.h"

namespace seqparity::oracle {

/// The gates of one column of one row.
struct LstmGates {
  Ball g, i, f, o;
};

/// One element of the LSTM cell, for lstm_step and lstm.
class LstmCell {
 public:
  explicit LstmCell(Derivation& derivation)
      : rules_(derivation.rules),
        attributes_(derivation.subject.attributes),
        width_(derivation.sizes['D']),
        peephole_(derivation.input("peephole").matrix(3, width_)),
        peephole_gradient_(derivation, "grad_peephole") {}

  /// Fills in g, i and f from a row of sums, and gives the new cell.
  Ball cell(const Sum* sums, Index j, const Ball& previous, LstmGates& gates) const {
    gates.g = rules_.activate(attributes_.activation, rules_.total(sums[j]));
    gates.i = gate(sums, 0, j, previous);
    gates.f = gate(sums, 1, j, previous);
    return rules_.rounded(gates.g * gates.i + Rules::gating(gates.f, previous) * previous, 2);
  }

  /// Fills in o, and gives h.
  Ball hidden(const Sum* sums, Index j, const Ball& cell, LstmGates& gates) const {
    gates.o = gate(sums, 2, j, cell);
    return rules_.rounded(gates.o * squashed(cell), kHiddenRoundings);
  }

  /// A cell that the kernel does not show, narrowed by the h that it does.
  Ball narrowed(const Ball& cell, const LstmGates& gates, const Ball& seen_hidden) const {
    const Ball implied = rules_.quotient(squashed(cell), gates.o, seen_hidden, kHiddenRoundings);
    return rules_.narrowed(cell, rules_.preimage(attributes_.state_activation, implied));
  }

  /// Turns `carry`, the gradient of the cell so far, into that of the previous cell. `record(column,
  /// derived)` takes the bound on a gate gradient and gives the value that later work sees.
  template <class Record>
  void backward(Index j, const LstmGates& gates, const Ball& previous, const Ball& cell, const Ball& dh,
                Sum& carry, bool shows_gradients, const Record& record) {
    const auto gate_slope = [&](const Ball& y) { return rules_.slope(attributes_.gate_activation, y); };
    const Ball s = squashed(cell);
    const Ball d_o = record(3 * width_ + j, rules_.rounded(dh * s * gate_slope(gates.o), 5));
    rules_.add(carry, rules_.rounded(dh * gates.o * rules_.slope(attributes_.state_activation, s), 5));
    add_peephole(carry, 2, j, d_o);

    Ball dc = rules_.total(carry);
    const Formula to_candidate = gates.i * rules_.slope(attributes_.activation, gates.g);
    const Ball d_g = record(j, rules_.rounded(dc * to_candidate, kCandidateRoundings));
    const Ball d_i = record(width_ + j, rules_.rounded(dc * gates.g * gate_slope(gates.i), 5));
    const Ball d_f = record(2 * width_ + j, rules_.rounded(dc * previous * gate_slope(gates.f), 5));

    if (shows_gradients)
      dc = rules_.narrowed(dc, rules_.quotient(dc, to_candidate, d_g, kCandidateRoundings));
    carry = {};
    rules_.add(carry, rules_.rounded(dc * gates.f, 1));
    add_peephole(carry, 0, j, d_i);
    add_peephole(carry, 1, j, d_f);

    peephole_gradient_.add(j, rules_.rounded(d_i * previous, 1));
    peephole_gradient_.add(width_ + j, rules_.rounded(d_f * previous, 1));
    peephole_gradient_.add(2 * width_ + j, rules_.rounded(d_o * cell, 1));
  }

  void finish(Index stores) { peephole_gradient_.finish(stores); }

 private:
  // A quotient must allow for as many roundings as the product that it undoes.
  static constexpr int kHiddenRoundings = 1;
  static constexpr int kCandidateRoundings = 5;

  Ball squashed(const Ball& cell) const { return rules_.activate(attributes_.state_activation, cell); }

  /// A kernel may multiply by a zero peephole or skip it, which only matters if the other factor is not
  /// finite.
  void add_peephole(Sum& sum, Index block, Index j, const Ball& factor) const {
    const Ball& weight = peephole_(block, j);
    if (weight.mag() != 0) return rules_.add(sum, rules_.rounded(weight * factor, 1));
    if (!factor.finite()) rules_.add(sum, kUnknown);
  }

  Ball gate(const Sum* sums, Index block, Index j, const Ball& cell) const {
    Sum sum = sums[(block + 1) * width_ + j];
    add_peephole(sum, block, j, cell);
    return rules_.activate(attributes_.gate_activation, rules_.total(sum));
  }

  const Rules& rules_;
  const Attributes& attributes_;
  Index width_;
  Balls peephole_;
  RowSum peephole_gradient_;
};

}  // namespace seqparity::oracle
