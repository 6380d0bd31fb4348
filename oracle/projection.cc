#include "oracle/projection.h"

namespace seqparity::oracle {
namespace {

/// Two biases that are added in the case's type round, and may cancel, so each is a term of its own.
Balls bias_terms(const Derivation& derivation, Index columns) {
  const Case& subject = derivation.subject;
  const Source bias = derivation.input("bias");
  if (subject.bias_parts.size() == 0) return bias.matrix(1, columns);
  const Source parts(derivation.rules, &subject.bias_parts);
  Balls terms(2, columns);
  for (Index j = 0; j < columns; ++j) {
    const bool two = subject.has_bias_parts(j);
    terms(0, j) = two ? parts[j] : bias[j];
    terms(1, j) = two ? parts[columns + j] : Ball{};
  }
  return terms;
}

}  // namespace

Projection::Projection(Derivation& derivation, const Steps& steps, Index columns)
    : derivation_(derivation),
      steps_(steps),
      columns_(columns),
      input_columns_(derivation.subject.find("input")->columns()),
      input_(derivation.input("input")),
      shown_(derivation.shown("grad_input")),
      initial_(derivation.initial("grad_input")),
      bias_(bias_terms(derivation, columns)),
      weight_gradient_(derivation, "grad_input_weight", input_columns_, columns),
      bias_gradient_(derivation, "grad_bias") {
  if (const Source weight = derivation.input("input_weight")) {
    weight_.emplace(derivation.rules, weight.matrix(input_columns_, columns));
  }
  if (shown_ && input_columns_ == columns) find_sources();
}

void Projection::find_sources() {
  const Tensor* weight = derivation_.subject.find("input_weight");
  std::vector<std::pair<Index, double>> source(columns_, {-1, 0});
  for (Index i = 0; i < columns_; ++i) {
    if (weight == nullptr) {
      source[i] = {i, 1};
      continue;
    }
    Index found = 0;
    for (Index j = 0; j < columns_; ++j) {
      const double value = weight->get(i * columns_ + j);
      if (value == 0) continue;
      if (std::abs(value) != 1 || source[j].first >= 0) return;
      source[j] = {i, value};
      ++found;
    }
    if (found != 1) return;
  }
  source_ = std::move(source);
}

Balls Projection::input_rows(Index step) const {
  Balls rows(steps_.live(step), input_columns_);
  for (Index rank = 0; rank < rows.rows(); ++rank) {
    const Index first = steps_.row(step, rank) * input_columns_;
    for (Index j = 0; j < input_columns_; ++j) rows(rank, j) = input_[first + j];
  }
  return rows;
}

Grid<Sum> Projection::sums(Index step) const {
  const Rules& rules = derivation_.rules;
  const Balls rows = input_rows(step);
  std::optional<Product> product;
  if (weight_) product.emplace(rules, Operand(rules, rows), *weight_);
  Grid<Sum> sums(rows.rows(), columns_);
  for (Index rank = 0; rank < rows.rows(); ++rank) {
    for (Index j = 0; j < columns_; ++j) {
      // A library that always projects gets an identity matrix, so the input counts as an operand either way.
      product ? product->add_to(sums(rank, j), rank, j)
              : rules.add(sums(rank, j), rules.as_operand(rows(rank, j)));
      for (Index term = 0; term < bias_.rows(); ++term) rules.add(sums(rank, j), bias_(term, j));
    }
  }
  return sums;
}

Ball Projection::gradient(Index row, Index column, const Ball& derived) const {
  const Rules& rules = derivation_.rules;
  if (source_.empty() || rules.faint(derived)) return derived;
  const auto [from, sign] = source_[column];
  Ball seen = shown_.anchor(row * columns_ + from);
  if (const Ball before = initial_[row * columns_ + from]; before.mag() != 0) {
    seen = rules.stored({seen.mid - before.mid, seen.rad + before.rad});
  }
  // A NaN or infinity that should not be there must not make its own bound unknown.
  return seen.finite() || !derived.finite() ? rules.as_operand({sign * seen.mid, seen.rad}) : derived;
}

void Projection::add_gradients(Index step, const Balls& derived, const Balls& seen) {
  const Rules& rules = derivation_.rules;
  for (Index rank = 0; rank < seen.rows(); ++rank) {
    for (Index j = 0; j < columns_; ++j) bias_gradient_.add(j, seen(rank, j));
  }
  if (weight_) weight_gradient_.add(input_rows(step), seen);

  Balls* bound = derivation_.balls("grad_input");
  if (bound == nullptr) return;
  std::optional<Product> product;
  if (weight_) product.emplace(rules, Operand(rules, derived), *weight_, Transposed::right);
  for (Index rank = 0; rank < derived.rows(); ++rank) {
    const Index row = steps_.row(step, rank);
    for (Index j = 0; j < input_columns_; ++j) {
      const Ball before = initial_[row * input_columns_ + j];
      if (!product) {
        (*bound)(row, j) = derivation_.accumulated(rules.as_operand(derived(rank, j)), before);
        continue;
      }
      Sum sum;
      product->add_to(sum, rank, j);
      rules.add(sum, before);
      (*bound)(row, j) = rules.total(sum);
    }
  }
}

void Projection::finish(Index stores) {
  weight_gradient_.finish(stores);
  bias_gradient_.finish(stores);
}

}  // namespace seqparity::oracle
