#include "harness/properties/verdicts.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "diagnosis/diagnosis.h"
#include "fuzz/classes.h"
#include "layers/graph.h"
#include "oracle/judge.h"

namespace seqparity {
namespace {

struct Range {
  double low, high;
};

std::optional<Range> range_of(Activation activation) {
  using enum Activation;
  if (activation == sigmoid || activation == softmax || activation == sequence_softmax) return Range{0, 1};
  if (activation == tanh) return Range{-1, 1};
  return std::nullopt;
}

/// The range that a value's activations imply.
std::optional<Range> implied_range(const Case& subject, const Graph& graph, NodeId id,
                                   const Contract& contract) {
  const Node& node = graph[id];
  const auto of_operand = [&](int slot) {
    return implied_range(subject, graph, node.operands[slot], contract);
  };
  const auto is_gate = [&](int slot) {
    return graph[node.operands[slot]].function.kind == Activation::sigmoid;
  };
  if (node.op == Op::activate) return range_of(node.function.kind);
  if (node.op == Op::updated) return of_operand(0);
  // Both ranges hold zero.
  if (node.op == Op::multiply) return is_gate(0) ? of_operand(1) : std::nullopt;
  if (node.op != Op::blend || !is_gate(2)) return std::nullopt;

  // A blend of a state with a bounded value stays between that range and its start, but for its rounding.
  const int state_slot = graph[node.operands[0]].op == Op::previous ? 0 : 1;
  std::optional<Range> range = of_operand(1 - state_slot);
  if (!range) return std::nullopt;
  const Tensor* initial = subject.find(graph.states[graph[node.operands[state_slot]].state].initial);
  for (const double value : initial != nullptr ? initial->values() : std::vector<double>())
    range = Range{std::fmin(range->low, value), std::fmax(range->high, value)};
  const double rounding = 8 * contract.elem * std::max(-range->low, range->high);
  return Range{range->low - rounding, range->high + rounding};
}

}  // namespace

Judgement Judging::judge(const Case& asked, const Result& result, bool random_data) const {
  const std::optional<Case> given = as_given ? as_given(asked, result) : std::nullopt;
  const Case& subject = given ? *given : asked;
  const auto judged = [&](const Result& tensors) {
    Judgement judgement = seqparity::judge(subject, tensors, contract, {.random_data = random_data});
    // On values that were drawn to be extreme, what is only unlikely says nothing.
    for (TensorJudgement& tensor : judgement.tensors) {
      if (tensor.by_sensitivity && tensor.verdict == Verdict::suspect && !subject.data.empty() &&
          !fuzz::has_ordinary_values(subject))
        tensor.verdict = Verdict::inconclusive;
    }
    summarise(subject, judgement);
    return judgement;
  };
  if (!recomputes_forward) return judged(result);
  Result outputs;
  Result gradients;
  for (const auto& [name, tensor] : result)
    (subject.layer->tensor(name).role == Role::output ? outputs : gradients)[name] = tensor;
  Judgement judgement = judged(outputs);
  if (gradients.empty()) return judgement;
  const Judgement backward = judged(gradients);
  judgement.backward = backward.backward;
  judgement.tensors.insert(judgement.tensors.end(), backward.tensors.begin(), backward.tensors.end());
  std::erase_if(judgement.not_judged, [&](const std::string& name) { return gradients.contains(name); });
  return judgement;
}

Finding finding_for(const TensorJudgement& tensor, std::string property, const Vocabulary& names) {
  const bool failed = tensor.verdict == Verdict::fail;
  const Miss miss = tensor.first.value_or(tensor.worst);
  const std::string extent =
      failed ? text("; ", tensor.outside, " of ", tensor.elements, " elements are outside") : "";
  return {.severity = failed ? Severity::failure : Severity::warning,
          .property = std::move(property),
          .direction = tensor.direction,
          .tensor = tensor.name,
          .message = names.miss(tensor.name, miss) + extent,
          .miss = miss,
          .heat_map = tensor.heat_map};
}

Finding suspect_finding(const TensorJudgement& suspect, const Case& subject, const Result& result,
                        const Contract& contract, const Vocabulary& names) {
  Finding finding = finding_for(suspect, "likely_bound", names);
  const auto meets = [&](const Contract& chunked) {
    return judge(subject, result, chunked).worst() == Verdict::pass;
  };
  if (const std::optional<Explanation> advice = chunk_advice(subject, contract, meets)) {
    finding.explanation = advice->id;
    finding.diagnosis = advice->words;
  }
  return finding;
}

std::vector<Finding> bound_findings(const Judgement& judgement, const Vocabulary& names) {
  std::vector<Finding> findings;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    Judgement part = judgement;
    std::erase_if(part.tensors, [&](const TensorJudgement& tensor) { return tensor.direction != direction; });
    if (const TensorJudgement* failure = part.first_failure()) {
      findings.push_back(finding_for(*failure, text(name_of(direction), "_bound"), names));
    }
  }
  return findings;
}

std::optional<Finding> range_finding(const Case& subject, const Result& result, const Contract& contract,
                                     const Vocabulary& names) {
  if (subject.layer->is_network()) return std::nullopt;
  const Graph graph = forward_graph(*subject.layer, subject.attributes, validate(subject));
  for (const auto& [name, tensor] : result) {
    const Output* output = graph.find_output(name);
    if (output == nullptr) continue;
    const Index width = tensor.columns() / std::ssize(output->parts);
    for (Index block = 0; block < std::ssize(output->parts); ++block) {
      const std::optional<Range> range = implied_range(subject, graph, output->parts[block], contract);
      for (Index at = 0; range && at < tensor.rows() * width; ++at) {
        const double value = tensor.get(at / width * tensor.columns() + block * width + at % width);
        if (!std::isfinite(value) || (value >= range->low && value <= range->high)) continue;
        const double excess = std::max(range->low - value, value - range->high);
        return Finding{.severity = Severity::warning,
                       .property = "range",
                       .direction = Direction::forward,
                       .tensor = name,
                       .message = text(names.tensor(name), " at row ", at / width, ", column ",
                                       block * width + at % width, " is ", excess, " outside [", range->low,
                                       ", ", range->high, "]"),
                       .explanation = "out_of_range",
                       .diagnosis = "an activation leaves its range"};
      }
    }
  }
  return std::nullopt;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a == b) return true;
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  for (Index i = 0; i < a.size(); ++i) {
    const double x = a.get(i);
    const double y = b.get(i);
    if (std::isnan(x) ? !std::isnan(y) : x != y || std::signbit(x) != std::signbit(y)) return false;
  }
  return true;
}

}  // namespace seqparity
