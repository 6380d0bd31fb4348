#include "oracle/step.h"

#include <algorithm>

#include "oracle/activation.h"

namespace seqparity::oracle {
namespace {

/// The share is one value in both products, and the monomials cover a blend written from either end. The
/// longest, to + (1 - share) * (from - to), rounds four times.
Ball blended(const Rules& rules, const Ball& from, const Ball& to, const Ball& share) {
  const Formula rest = one_minus(share);
  Formula exact = rest * from + share * to;
  exact.rad = rest.mag() * from.rad + share.mag() * to.rad + share.rad * std::abs(to.mid - from.mid);
  exact.big = (1 + share.mag()) * (from.mag() + to.mag());
  return rules.rounded(exact, 4);
}

/// A kernel may multiply by a parameter of zero or skip it, which only matters if the other factor is not
/// finite.
Ball times_parameter(const Rules& rules, const Ball& parameter, const Ball& factor) {
  if (parameter.mag() != 0) return rules.rounded(parameter * factor, 1);
  return factor.finite() ? Ball{} : kUnknown;
}

/// A lone addition is correctly rounded, however much cancels.
Ball added(const Rules& rules, const Ball& a, const Ball& b) {
  if (std::isinf(a.mid)) return b.finite() ? a : rules.stored(kUnknown + b);
  return b.mag() != 0 ? rules.stored(a + b) : a;
}

}  // namespace

StepBounds::StepBounds(const Derivation& derivation, const Graph& graph, const Steps& steps, const Plan& plan)
    : derivation_(derivation),
      rules_(derivation.rules),
      graph_(graph),
      steps_(steps),
      plan_(plan),
      shown_(derivation),
      values_(graph.size()) {
  for (const State& state : graph.states) states.emplace_back(derivation, steps, graph, state);
  if (rules_.contract().levels > 0) find_ranges();
}

/// That of a state is known only if its rows show.
void StepBounds::find_ranges() {
  const Tensor* input = derivation_.subject.find("input");
  const Source source = derivation_.input("input");
  for (Index at = 0; input != nullptr && at < input->size(); ++at) ranges_.input.include(source[at]);
  if (derivation_.lacks_input_weight("input")) ranges_.input = ranges_.input.with_any_signs();
  for (std::size_t k = 0; k < states.size(); ++k) {
    if (graph_.states[k].name != "hidden") continue;
    for (Index step = -1; step < steps_.count(); ++step) {
      for (Index i = 0; i < (step < 0 ? steps_.sequences() : steps_.live(step)); ++i) {
        for (Index j = 0; j < graph_[graph_.states[k].updated].width; ++j)
          ranges_.state.include(step < 0 || states[k].visible() ? states[k].at(step, i, j) : kUnknown);
      }
    }
  }
}

Operand StepBounds::data(NodeId id) const {
  const BallRows given = rows(id);
  if (rules_.contract().levels == 0) return {rules_, given};
  Range range = graph_[id].op == Op::rows ? ranges_.input : ranges_.state;
  Balls quantised(given.rows, given.columns);
  for (Index i = 0; i < given.rows; ++i) std::copy_n(given.row(i), given.columns, quantised.row(i));
  for (const Ball& value : quantised.cells()) range.include(value);
  for (Ball& value : quantised.cells()) value = on_grid(value, data_error(rules_.contract(), range));
  return {rules_, quantised};
}

void StepBounds::forward(Index step) {
  step_ = step;
  for (const NodeId id : plan_.forward) evaluate(id);
  narrow_hidden_states();
}

void StepBounds::backward(Index step) {
  step_ = step;
  in_backward_ = true;
  for (const NodeId id : plan_.backward) {
    values_[id].operand.reset();
    if (!plan_.nodes[id].kept) {
      evaluate(id);
    } else if (values_[id].stride != 0) {
      place(id);
    }
  }
}

Ball* StepBounds::place(NodeId id) {
  Value& value = values_[id];
  const bool kept = plan_.nodes[id].kept;
  value.stride = graph_[id].width;
  if (value.balls.columns() == 0)
    value.balls = Balls(kept ? steps_.rows() : steps_.most_live(), value.stride);
  Ball* first = value.balls.row(kept ? steps_.batch_row(step_, 0) : 0);
  value.first = first;
  return first;
}

const Operand& StepBounds::weight(const WeightView& view) {
  for (const auto& [known, operand] : weights_) {
    if (known == view) return operand;
  }
  Balls values = derivation_.input(view.tensor).matrix(view);
  if (const double error = weight_error(rules_.contract(), derivation_.subject, view.tensor); error != 0) {
    for (Ball& value : values.cells()) value = on_grid(value, error);
  }
  return weights_.emplace_back(view, Operand(rules_, values)).second;
}

/// Calls `use` with a function from a row and a column to a Ball or a Formula.
template <class Use>
void StepBounds::with_elements(NodeId id, const Use& use) const {
  if (plan_.nodes[id].holding == Holding::formulas) {
    use([formulas = values_[id].formulas.data(), width = graph_[id].width](
            Index i, Index j) -> const Formula& { return formulas[i * width + j]; });
  } else {
    use([balls = rows(id)](Index i, Index j) -> const Ball& { return balls.row(i)[j]; });
  }
}

template <class Compute>
void StepBounds::set_balls(NodeId id, const Compute& compute) {
  Ball* out = place(id);
  const Index width = graph_[id].width;
  for (Index i = 0, count = live(); i < count; ++i) {
    for (Index j = 0; j < width; ++j) *out++ = compute(i, j);
  }
}

template <class Compute>
void StepBounds::set_formulas(NodeId id, const Compute& compute) {
  if (plan_.nodes[id].holding == Holding::balls) {
    const int roundings = plan_.nodes[id].roundings;
    return set_balls(id, [&](Index i, Index j) { return rules_.rounded(compute(i, j), roundings); });
  }
  const Index width = graph_[id].width;
  values_[id].formulas.resize(steps_.most_live() * width, Ball{});
  Formula* out = values_[id].formulas.data();
  for (Index i = 0, count = live(); i < count; ++i) {
    for (Index j = 0; j < width; ++j) *out++ = compute(i, j);
  }
}

void StepBounds::evaluate(NodeId id) {
  const Node& node = graph_[id];
  Value& value = values_[id];
  value.operand.reset();
  if (node.op == Op::carried || node.op == Op::sum || node.op == Op::outer_gradient) return close_terms(id);
  if (node.operands.empty()) return load(id);

  const BallRows a = rows(node.operands.front());
  const BallRows b = rows(node.operands[std::min<std::size_t>(1, node.operands.size() - 1)]);
  const BallRows c = rows(node.operands.back());
  switch (node.op) {
    case Op::block:
      if (graph_[node.operands[0]].op == Op::product) return close_terms(id);
      value.first = a.first + node.first;
      value.stride = a.stride;
      return;
    case Op::concat:
      return concatenate(id);
    case Op::product: {
      std::optional<Operand>& operand = values_[node.operands[0]].operand;
      if (!operand) operand = data(node.operands[0]);
      value.product.emplace(rules_, *operand, weight(node.weight),
                            node.transposed ? Transposed::right : Transposed::neither);
      return close_terms(id);
    }
    case Op::outer:
      return outer(id);
    case Op::add:
      return add(id);
    case Op::subtract:
      return set_formulas(id, [&](Index i, Index j) { return a.row(i)[j] - b.row(i)[j]; });
    case Op::multiply:
      return multiply(id);
    case Op::complement:
      return set_formulas(id, [&](Index i, Index j) { return one_minus(a.row(i)[j]); });
    case Op::blend:
      return set_balls(
          id, [&](Index i, Index j) { return blended(rules_, a.row(i)[j], b.row(i)[j], c.row(i)[j]); });
    case Op::clip:
      return set_balls(id, [&](Index i, Index j) { return clipped(rules_, node.number, a.row(i)[j]); });
    case Op::inside:
      return set_balls(id, [&](Index i, Index j) { return clip_slope(rules_, node.number, a.row(i)[j]); });
    case Op::activate:
      return activate(id);
    case Op::updated:
      return update(id);
    case Op::slope:
      return set_formulas(id,
                          [&](Index i, Index j) { return rules_.slope(node.function.kind, a.row(i)[j]); });
    case Op::chain:
      return chain(id);
    case Op::shown:
      return set_balls(
          id, [&](Index i, Index j) { return shown_.at(steps_.row(step_, i), node.first + j, a.row(i)[j]); });
    default:
      return narrow_gradient(id);
  }
}

void StepBounds::load(NodeId id) {
  const Node& node = graph_[id];
  if (node.op == Op::constant || node.op == Op::parameter || plan_.nodes[id].absent)
    return load_parameter(id);
  Ball* out = place(id);
  if (node.op == Op::previous) {
    for (Index i = 0; i < live(); ++i) states[node.state].read(step_ - 1, i, out + i * node.width);
    return;
  }
  const Source source =
      node.op == Op::returned ? derivation_.shown(node.tensor) : derivation_.input(node.tensor);
  for (Index i = 0; i < live(); ++i, out += node.width) {
    const Index first = (node.op == Op::joined ? steps_.origin(i).row : steps_.row(step_, i)) * node.width;
    if (node.op == Op::joined) {
      // Only what is copied has a certain result at infinity.
      const Tensor* side = derivation_.subject.find(*steps_.origin(i).tensor);
      for (Index j = 0; j < node.width; ++j) {
        const double given = element(*side, first + j);
        out[j] = std::isinf(given) ? Ball{given, 0} : Source(rules_, side)[first + j];
      }
    } else {
      for (Index j = 0; j < node.width; ++j)
        out[j] = node.op == Op::rows ? source[first + j] : source.anchor(first + j);
    }
  }
  const Contract& contract = rules_.contract();
  if (!contract.biased() || !derivation_.lacks_input_weight(node.tensor)) return;
  set_balls(id, [&, given = rows(id)](Index i, Index j) {
    const Ball value = on_grid(rules_.as_operand(given.row(i)[j]), data_error(contract, ranges_.input));
    return value.finite() ? on_grid(value, permutation_error(contract) * value.mag()) : value;
  });
}

/// Once, as one row for all. Two biases that are added in the case's type round, and may cancel, so each is a
/// term of its own, the second in a further row.
void StepBounds::load_parameter(NodeId id) {
  const Node& node = graph_[id];
  Value& value = values_[id];
  if (value.first != nullptr) return;
  const Case& subject = derivation_.subject;
  const bool has_parts = node.tensor == "bias" && subject.bias_parts.size() > 0;
  const Source whole = derivation_.input(node.tensor);
  const Source parts(rules_, &subject.bias_parts);
  value.balls = Balls(has_parts ? 2 : 1, node.width);
  value.first = value.balls.row(0);
  for (Index j = 0; j < node.width; ++j) {
    const Index at = node.first + j;
    const bool two = has_parts && plan_.nodes[id].holding == Holding::terms && subject.has_bias_parts(at);
    value.balls(0, j) = node.op == Op::constant ? constant(rules_, node.number) : two ? parts[at] : whole[at];
    if (two) value.balls(1, j) = parts[subject.bias_parts.size() / 2 + at];
  }
}

void StepBounds::update(NodeId id) {
  const Node& node = graph_[id];
  AnchoredState& state = states[node.state];
  const BallRows derived = rows(node.operands[0]);
  for (Index i = 0; !in_backward_ && i < live(); ++i) {
    for (Index j = 0; j < node.width; ++j) state.carry(step_, i, j, derived.row(i)[j]);
  }
  if (!plan_.nodes[id].read) return;
  if (!in_backward_ && !state.visible())
    return set_balls(id,
                     [&](Index i, Index j) { return on_grid(derived.row(i)[j], rules_.contract().grid); });
  Ball* out = place(id);
  for (Index i = 0; i < live(); ++i) state.read(step_, i, out + i * node.width);
}

void StepBounds::add_terms(NodeId id, Index rank, Sum* sums) const {
  const Node& node = graph_[id];
  const Value& value = values_[id];
  const bool from_product = node.op == Op::block && graph_[node.operands[0]].op == Op::product;
  if (plan_.nodes[id].absent) return;
  if (node.op == Op::product || from_product) {
    const Product& product = *(from_product ? values_[node.operands[0]] : value).product;
    for (Index j = 0; j < node.width; ++j) product.add_to(sums[j], rank, node.first + j);
  } else if (node.op == Op::carried) {
    for (Index j = 0; j < node.width; ++j) sums[j] += carries[node.state](rank, j);
  } else if (node.op == Op::outer_gradient) {
    add_outer_gradient(node, rank, sums);
  } else if (node.op == Op::sum && plan_.nodes[id].holding == Holding::terms) {
    for (const NodeId term : node.operands) add_terms(term, rank, sums);
  } else {
    const Ball* row = rows(id).row(rank);
    for (Index j = 0; j < node.width; ++j) rules_.add(sums[j], row[j]);
    for (Index j = 0; node.op == Op::parameter && value.balls.rows() > 1 && j < node.width; ++j)
      rules_.add(sums[j], value.balls(1, j));
  }
}

void StepBounds::close_terms(NodeId id) {
  if (plan_.nodes[id].holding == Holding::terms) return;
  const Node& node = graph_[id];
  Ball* out = place(id);
  for (Index i = 0; i < live(); ++i) {
    sums_.assign(node.width, Sum());
    if (node.op != Op::sum) add_terms(id, i, sums_.data());
    for (std::size_t k = 0; node.op == Op::sum && k < node.operands.size(); ++k)
      add_terms(node.operands[k], i, sums_.data());
    for (const Sum& sum : sums_) *out++ = rules_.total(sum);
  }
}

void StepBounds::concatenate(NodeId id) {
  Ball* out = place(id);
  for (Index i = 0; i < live(); ++i) {
    for (const NodeId part : graph_[id].operands)
      out = std::copy_n(rows(part).row(i), graph_[part].width, out);
  }
}

// An outer product and its gradients are matrix products, and some kernels compute them so.

void StepBounds::outer(NodeId id) {
  const BallRows a = rows(graph_[id].operands[0]);
  const BallRows b = rows(graph_[id].operands[1]);
  Ball* out = place(id);
  for (Index row = 0; row < live(); ++row) {
    for (Index i = 0; i < a.columns; ++i) {
      for (Index j = 0; j < b.columns; ++j) {
        const Formula product = rules_.as_operand(a.row(row)[i]) * rules_.as_operand(b.row(row)[j]);
        // One multiplication has no later factor to magnify an underflow.
        *out++ = rules_.rounded({product, product.big, 1}, 1);
      }
    }
  }
}

void StepBounds::add_outer_gradient(const Node& node, Index rank, Sum* sums) const {
  const Ball* upstream = rows(node.operands[0]).row(rank);
  const BallRows other = rows(node.operands[1]);
  for (Index i = 0; i < node.width; ++i) {
    for (Index j = 0; j < other.columns; ++j) {
      const Index at = node.transposed ? j * node.width + i : i * other.columns + j;
      const Formula term = rules_.as_operand(upstream[at]) * rules_.as_operand(other.row(rank)[j]);
      rules_.add(sums[i], term.finite() ? Ball{term.mid, term.rad + rules_.tiny()} : kUnknown);
    }
    sums[i].products = true;
  }
}

void StepBounds::multiply(NodeId id) {
  const Node& node = graph_[id];
  for (const int slot : {0, 1}) {
    if (graph_[node.operands[slot]].op != Op::parameter) continue;
    const Ball* parameter = rows(node.operands[slot]).first;
    const BallRows factor = rows(node.operands[1 - slot]);
    return set_balls(
        id, [&](Index i, Index j) { return times_parameter(rules_, parameter[j], factor.row(i)[j]); });
  }
  const bool may_skip = !node.backward && plan_.nodes[node.operands[1]].optional;
  with_elements(node.operands[0], [&](const auto& a) {
    with_elements(node.operands[1], [&](const auto& b) {
      if (!may_skip) return set_formulas(id, [&](Index i, Index j) { return a(i, j) * b(i, j); });
      set_formulas(id, [&](Index i, Index j) { return Rules::gating(a(i, j), b(i, j)) * b(i, j); });
    });
  });
}

void StepBounds::add(NodeId id) {
  const Node& node = graph_[id];
  const int roundings = plan_.nodes[id].roundings;
  with_elements(node.operands[0], [&](const auto& a) {
    with_elements(node.operands[1], [&](const auto& b) {
      set_balls(id, [&](Index i, Index j) {
        return roundings == 1 ? added(rules_, a(i, j), b(i, j))
                              : rules_.rounded(a(i, j) + b(i, j), roundings);
      });
    });
  });
}

void StepBounds::activate(NodeId id) {
  const Node& node = graph_[id];
  const BallRows x = rows(node.operands[0]);
  const std::vector<Steps::Run> runs = steps_.softmax_runs(node.function.kind, node.width);
  if (runs.empty())
    return set_balls(id, [&](Index i, Index j) { return activated(rules_, node.function, x.row(i)[j]); });
  Ball* y = place(id);
  for (const auto [first, size] : runs) softmax(rules_, {x.first + first, x.first + first + size}, y + first);
}

void StepBounds::chain(NodeId id) {
  const Node& node = graph_[id];
  const BallRows x = rows(node.operands[1]);
  const BallRows y = rows(node.operands[2]);
  const std::vector<Steps::Run> runs = steps_.softmax_runs(node.function.kind, node.width);
  if (runs.empty()) {
    const NodePlan& held = plan_.nodes[node.operands[0]];
    const int pending = held.holding == Holding::formulas ? held.roundings : 0;
    return with_elements(node.operands[0], [&](const auto& upstream) {
      set_balls(id, [&](Index i, Index j) {
        return activation_gradient(rules_, node.function, x.row(i)[j], y.row(i)[j], upstream(i, j), pending);
      });
    });
  }
  const BallRows upstream = rows(node.operands[0]);
  const std::vector<Ball> zeros(upstream.stride == 0 ? live() * node.width : 0);
  const Ball* given = zeros.empty() ? upstream.first : zeros.data();
  Ball* out = place(id);
  for (const auto [first, size] : runs)
    softmax_gradient(rules_, {y.first + first, y.first + first + size}, given + first, out + first);
}

/// Inverts the product in which a carried gradient shows.
void StepBounds::narrow_gradient(NodeId id) {
  const Node& node = graph_[id];
  const BallRows carried = rows(node.operands[0]);
  const BallRows seen = rows(node.operands[2]);
  if (!shown_.visible()) return set_balls(id, [&](Index i, Index j) { return carried.row(i)[j]; });
  const int roundings = plan_.nodes[graph_[node.operands[2]].operands[0]].roundings;
  with_elements(node.operands[1], [&](const auto& factor) {
    set_balls(id, [&](Index i, Index j) {
      const Ball& gradient = carried.row(i)[j];
      return rules_.narrowed(gradient, rules_.quotient(gradient, factor(i, j), seen.row(i)[j], roundings));
    });
  });
}

/// Where a visible state is gate * f(a state that is not), inverts the product and then the activation.
void StepBounds::narrow_hidden_states() {
  for (std::size_t k = 0; k < states.size(); ++k) {
    const NodeId product = graph_[graph_.states[k].updated].operands[0];
    if (!states[k].visible() || graph_[product].op != Op::multiply) continue;
    const NodeId gate = graph_[product].operands[0];
    const NodeId squashed = graph_[product].operands[1];
    if (graph_[squashed].op != Op::activate || !graph_[squashed].function.basic() ||
        plan_.nodes[gate].holding != Holding::balls)
      continue;
    const NodeId hidden = graph_[squashed].operands[0];
    if (graph_[hidden].op != Op::updated || states[graph_[hidden].state].visible()) continue;
    for (Index i = 0; i < live(); ++i) {
      for (Index j = 0; j < graph_[hidden].width; ++j) {
        const Ball implied = rules_.quotient(rows(squashed).row(i)[j], rows(gate).row(i)[j],
                                             states[k].at(step_, i, j), plan_.nodes[product].roundings);
        states[graph_[hidden].state].carry(
            step_, i, j,
            rules_.narrowed(rows(hidden).row(i)[j],
                            rules_.preimage(graph_[squashed].function.kind, implied)));
      }
    }
  }
}

}  // namespace seqparity::oracle
