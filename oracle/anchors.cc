#include "oracle/anchors.h"
#include "oracle/quantisation.h"

namespace seqparity::oracle {

AnchoredState::AnchoredState(const Derivation& derivation, const Steps& steps, const Graph& graph,
                             const State& state)
    : rules_(derivation.rules),
      steps_(steps),
      width_(graph[state.updated].width),
      initial_(derivation.input(state.initial)) {
  for (const Output& output : graph.outputs) {
    if (shown_ || output.parts != std::vector{state.updated} || !derivation.shown(output.tensor)) continue;
    anchor_ = output.tensor;
    shown_ = derivation.shown(anchor_);
    batch_order_ = derivation.subject.layer->tensor(anchor_).rows == Rows::batch;
  }
  if (!shown_) carried_ = Balls(steps.rows(), width_);
}

Ball AnchoredState::at(Index step, Index rank, Index column) const {
  return on_grid(before_grid(step, rank, column), rules_.contract().grid);
}

Ball AnchoredState::before_grid(Index step, Index rank, Index column) const {
  if (step < 0) return initial_[steps_.sequence(rank) * width_ + column];
  if (!shown_) return carried_(steps_.batch_row(step, rank), column);
  const Ball seen = shown_.anchor(shown_row(step, rank) * width_ + column);
  if (seen.finite()) return seen;
  const auto stand_in = stand_ins_.find(steps_.batch_row(step, rank) * width_ + column);
  return stand_in == stand_ins_.end() ? seen : stand_in->second;
}

void AnchoredState::read(Index step, Index rank, Ball* row) const {
  for (Index j = 0; j < width_; ++j) row[j] = at(step, rank, j);
}

void AnchoredState::carry(Index step, Index rank, Index column, const Ball& value) {
  if (!shown_) {
    carried_(steps_.batch_row(step, rank), column) = rules_.stored(value);
  } else if (value.finite() && !shown_.anchor(shown_row(step, rank) * width_ + column).finite()) {
    stand_ins_[steps_.batch_row(step, rank) * width_ + column] = rules_.stored(value);
  }
}

ShownGradients::ShownGradients(const Derivation& derivation)
    : rules_(derivation.rules),
      shown_(derivation.shown("grad_input")),
      initial_(derivation.initial("grad_input")) {
  const Case& subject = derivation.subject;
  if (!shown_ || !subject.layer->recurrent) return;
  const Index columns = subject.find("input")->columns();
  const Tensor* weight = subject.find("input_weight");
  if (weight != nullptr && weight->columns() != columns) return;
  std::vector<std::pair<Index, double>> sources(columns, {-1, 0});
  for (Index i = 0; i < columns; ++i) {
    if (weight == nullptr) {
      sources[i] = {i, 1};
      continue;
    }
    Index found = 0;
    for (Index j = 0; j < columns; ++j) {
      const double value = element(*weight, i * columns + j);
      if (value == 0) continue;
      if (std::abs(value) != 1 || sources[j].first >= 0) return;
      sources[j] = {i, value};
      ++found;
    }
    if (found != 1) return;
  }
  sources_ = std::move(sources);
}

Ball ShownGradients::at(Index row, Index column, const Ball& derived) const {
  if (sources_.empty() || rules_.faint(derived)) return derived;
  const auto [from, sign] = sources_[column];
  const Index position = row * std::ssize(sources_) + from;
  Ball seen = shown_.anchor(position);
  if (const Ball before = initial_[position]; before.mag() != 0)
    seen = rules_.stored({seen.mid - before.mid, seen.rad + before.rad});
  // A NaN or infinity that should not be there must not make its own bound unknown.
  return seen.finite() || !derived.finite() ? rules_.as_operand({sign * seen.mid, seen.rad}) : derived;
}

}  // namespace seqparity::oracle
