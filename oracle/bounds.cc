#include "oracle/bounds.h"

#include <cblas.h>
#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <map>

#include "core/error.h"
#include "oracle/batch_sums.h"
#include "oracle/quantisation.h"
#include "oracle/sensitivity/sensitivity.h"
#include "oracle/step.h"

namespace seqparity::oracle {
namespace {

/// Walks a case step by step, and turns the values of a graph's nodes into bounds on its results.
class Walk {
 public:
  Walk(Derivation& derivation, const Graph& graph, bool with_backward)
      : derivation_(derivation),
        rules_(derivation.rules),
        graph_(graph),
        outputs_(asked_for(graph.outputs)),
        gradients_(asked_for(graph.gradients)),
        steps_(derivation.subject, derivation.sizes, graph),
        plan_(graph, derivation.subject, outputs_, gradients_, with_backward),
        nodes_(derivation, graph, steps_, plan_) {}

  void forward() {
    for (Index step = 0; step < steps_.count(); ++step) {
      nodes_.forward(step);
      for (const Output* output : outputs_) bound_output(*output, step);
    }
    for (std::size_t k = 0; k < graph_.states.size(); ++k) {
      Balls* last = derivation_.balls(graph_.states[k].final);
      for (Index rank = 0; last != nullptr && rank < steps_.sequences(); ++rank)
        nodes_.states[k].read(steps_.length(rank) - 1, rank, last->row(steps_.sequence(rank)));
    }
  }

  void backward() {
    std::map<const Gradient*, WeightGradient> weights;
    std::map<std::string, RowSum> parameters;
    for (const Gradient* gradient : gradients_) {
      if (gradient->kind == Gradient::Kind::weight)
        weights.try_emplace(gradient, derivation_, gradient->tensor, gradient->weight);
      if (gradient->kind == Gradient::Kind::parameter)
        parameters.try_emplace(gradient->tensor, derivation_, gradient->tensor);
    }
    start_carries();
    for (Index step = steps_.count() - 1; step >= 0; --step) {
      nodes_.backward(step);
      for (const Gradient* gradient : gradients_) {
        const BallRows value = nodes_.rows(gradient->value);
        if (gradient->kind == Gradient::Kind::weight)
          weights.at(gradient).add(nodes_.rows(gradient->left), value);
        if (gradient->kind == Gradient::Kind::parameter)
          parameters.at(gradient->tensor).add(value, gradient->first);
        if (gradient->kind == Gradient::Kind::rows || gradient->kind == Gradient::Kind::joined)
          bound_rows(*gradient, step);
        if (graph_[gradient->value].op == Op::chain) note_cancellation(*gradient);
      }
      hand_back(step);
    }
    finish_carries();
    for (auto& [gradient, sum] : weights) sum.finish(stores());
    for (auto& [tensor, sum] : parameters) sum.finish(stores());
  }

 private:
  template <class Result>
  std::vector<const Result*> asked_for(const std::vector<Result>& all) const {
    std::vector<const Result*> asked;
    for (const Result& result : all) {
      if (derivation_.bound(result.tensor) != nullptr) asked.push_back(&result);
    }
    return asked;
  }

  /// Whether a value is a joined input that nothing changes.
  bool is_copy(NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op::joined) return derivation_.subject.dtype == rules_.contract().storage;
    const bool passes = (node.op == Op::activate && node.function.kind == Activation::identity) ||
                        (node.op == Op::add && plan_.nodes[node.operands[1]].absent);
    return passes && is_copy(node.operands[0]);
  }

  void bound_output(const Output& output, Index step) {
    Balls& bound = *derivation_.balls(output.tensor);
    const bool batch_order = derivation_.subject.layer->tensor(output.tensor).rows == Rows::batch;
    Index first = 0;
    for (const NodeId part : output.parts) {
      const Node& node = graph_[part];
      // An output that shows a state is judged by the equations, and any other must repeat that one.
      const AnchoredState* state = node.op == Op::updated ? &nodes_.states[node.state] : nullptr;
      const bool repeats = state != nullptr && state->visible() && state->anchor() != output.tensor;
      const BallRows derived = nodes_.rows(state != nullptr ? node.operands[0] : part);
      const bool exact = is_copy(part);
      for (Index i = 0; i < steps_.live(step); ++i) {
        Ball* row = bound.row(batch_order ? steps_.batch_row(step, i) : steps_.row(step, i)) + first;
        repeats ? state->read(step, i, row) : void(std::copy_n(derived.row(i), node.width, row));
        for (Index j = 0; state != nullptr && !repeats && j < node.width; ++j)
          row[j] = on_grid(row[j], rules_.contract().grid);
        const Tensor* copied = exact ? derivation_.subject.find(*steps_.origin(i).tensor) : nullptr;
        for (Index j = 0; exact && j < node.width; ++j)
          row[j] = {element(*copied, steps_.origin(i).row * node.width + j), 0};
      }
      first += node.width;
    }
  }

  void bound_rows(const Gradient& gradient, Index step) {
    Balls& bound = *derivation_.balls(gradient.tensor);
    const Source initial = derivation_.initial(gradient.tensor);
    const bool joined = gradient.kind == Gradient::Kind::joined;
    const bool open = plan_.nodes[gradient.value].holding == Holding::terms;
    const bool is_reduction = graph_[gradient.value].op == Op::outer_gradient;
    const bool is_operand = derivation_.lacks_input_weight(gradient.tensor);
    const Index width = bound.columns();
    for (Index i = 0; i < steps_.live(step); ++i) {
      if (joined && !gradient.tensor.ends_with(*steps_.origin(i).tensor)) continue;
      const Index row = joined ? steps_.origin(i).row : steps_.row(step, i);
      sums_.assign(open ? width : 0, Sum());
      if (open) nodes_.add_terms(gradient.value, i, sums_.data());
      for (Index j = 0; j < width; ++j) {
        const Ball before = initial[row * width + j];
        if (!open) {
          const Ball& value = nodes_.rows(gradient.value).row(i)[j];
          bound(row, j) = derivation_.accumulated(is_operand ? rules_.as_operand(value) : value, before);
        } else if (is_reduction) {
          bound(row, j) = derivation_.summed(sums_[j], before, 1);
        } else {
          rules_.add(sums_[j], before);
          bound(row, j) = rules_.total(sums_[j]);
        }
      }
    }
  }

  /// A softmax's gradients sum to zero. So that of a softmax over one value is zero, and at width 1 so is
  /// that of a parameter, which shifts all the values alike.
  void note_cancellation(const Gradient& gradient) {
    const Node& node = graph_[gradient.value];
    const std::vector<Steps::Run> runs = steps_.softmax_runs(node.function.kind, node.width);
    if (runs.empty() || node.width != 1) return;
    const BallRows upstream = nodes_.rows(node.operands[0]);
    Bound& bound = *derivation_.bound(gradient.tensor);
    bound.cancelled.resize(bound.balls.rows());
    for (const auto [first, size] : runs) {
      for (Index i = first; gradient.kind == Gradient::Kind::parameter && i < first + size; ++i)
        bound.cancelled[0] += std::abs(nodes_.rows(node.operands[2]).row(i)->mid * upstream.row(i)->mid);
      if (size == 1 && gradient.kind == Gradient::Kind::joined &&
          gradient.tensor.ends_with(*steps_.origin(first).tensor))
        bound.cancelled[steps_.origin(first).row] = upstream.row(first)->mag();
    }
  }

  /// Each starts as the final state's upstream gradient.
  void start_carries() {
    for (const State& state : graph_.states) {
      const Source upstream = derivation_.input("grad_" + state.final);
      Grid<Sum>& carry = nodes_.carries.emplace_back(steps_.sequences(), graph_[state.updated].width);
      for (Index rank = 0; upstream && rank < carry.rows(); ++rank) {
        for (Index j = 0; j < carry.columns(); ++j)
          rules_.add(carry(rank, j), upstream[steps_.sequence(rank) * carry.columns() + j]);
      }
    }
  }

  void hand_back(Index step) {
    for (std::size_t k = 0; k < graph_.states.size(); ++k) {
      Grid<Sum>& carry = nodes_.carries[k];
      for (Index rank = 0; graph_.states[k].carry >= 0 && rank < steps_.live(step); ++rank) {
        sums_.assign(carry.columns(), Sum());
        nodes_.add_terms(graph_.states[k].carry, rank, sums_.data());
        std::copy(sums_.begin(), sums_.end(), carry.row(rank));
      }
    }
  }

  /// After the first step, a carry is the initial state's gradient.
  void finish_carries() {
    for (std::size_t k = 0; k < graph_.states.size(); ++k) {
      const std::string name = "grad_" + graph_.states[k].initial;
      Balls* bound = derivation_.balls(name);
      const Source initial = derivation_.initial(name);
      for (Index rank = 0; bound != nullptr && rank < steps_.sequences(); ++rank) {
        for (Index j = 0; j < bound->columns(); ++j) {
          Sum& sum = nodes_.carries[k](rank, j);
          rules_.add(sum, initial[steps_.sequence(rank) * bound->columns() + j]);
          (*bound)(steps_.sequence(rank), j) = rules_.total(sum);
        }
      }
    }
  }

  /// How many times a narrow kernel may store a gradient that sums over rows.
  Index stores() const {
    const bool one_by_one = derivation_.subject.attributes.schedule == Schedule::sequence;
    if (rules_.contract().fused) return one_by_one ? steps_.sequences() : 1;
    return one_by_one ? steps_.rows() : steps_.count();
  }

  Derivation& derivation_;
  const Rules& rules_;
  const Graph& graph_;
  std::vector<const Output*> outputs_;
  std::vector<const Gradient*> gradients_;
  Steps steps_;
  Plan plan_;
  StepBounds nodes_;
  std::vector<Sum> sums_;
};

bool has_gradient(const Case& subject, const std::vector<std::string>& names) {
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return subject.layer->tensor(name).role == Role::gradient;
  });
}

}  // namespace

JudgingScope::JudgingScope(int threads) {
  openblas_set_num_threads(threads);
#if defined(__SSE2__)
  flushing_before_ = _MM_GET_FLUSH_ZERO_MODE();
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
}

JudgingScope::~JudgingScope() {
  openblas_set_num_threads(1);
#if defined(__SSE2__)
  _MM_SET_FLUSH_ZERO_MODE(flushing_before_);
#endif
}

Bounds bounds_for(const Graph& graph, const Case& subject, const std::vector<std::string>& names,
                  const Result& anchors, const Contract& contract, bool likely,
                  const InexactInputs& inexact) {
  if (subject.layer->is_network()) throw Error("a network has no one graph of equations");
  // The products of one step are too small to share, and the gate runs a judge on every core.
  const JudgingScope scope;
  Derivation derivation(subject, names, anchors, contract, likely);
  derivation.inexact = inexact;
  Walk walk(derivation, graph, has_gradient(subject, names));
  walk.forward();
  derivation.rules.start_backward();
  if (has_gradient(subject, names)) walk.backward();
  return std::move(derivation).finish();
}

Bounds bounds_for(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                  const Contract& contract, bool likely) {
  if (subject.layer->hides_state()) return wide_sensitivity_bounds(subject, names, contract);
  if (subject.layer->is_network()) return network_bounds(subject, names, anchors, contract, likely);
  Graph graph = forward_graph(*subject.layer, subject.attributes, validate(subject));
  if (has_gradient(subject, names)) add_backward(graph, *subject.layer);
  return bounds_for(graph, subject, names, anchors, contract, likely);
}

}  // namespace seqparity::oracle
