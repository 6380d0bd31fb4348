#include <algorithm>
#include <set>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "oracle/judge.h"

namespace seqparity::diagnosis {

// Which equation goes wrong, when no cause is known.

namespace {

/// The gates whose gradient is wrong in the first row that has a wrong one.
std::set<std::string> wrong_gates(const Failure& failure) {
  const std::string& name = failure.lead().name;
  const bool in_sample = failure.sample() && failure.sample()->result.contains(name);
  const Case& subject = in_sample ? failure.sample()->subject : failure.subject;
  const Result& result = in_sample ? failure.sample()->result : failure.result;
  const oracle::Bounds bounds = oracle::bounds_for(subject, {name}, result, failure.contract);
  const Balls& balls = bounds.tensors.at(name).balls;
  const std::vector<RowPlace> places = row_places(subject, subject.layer->tensor(name));
  const std::vector<std::pair<Index, std::string>> gates = gates_of(failure.graph);
  const Index width = failure.sizes['D'];

  std::map<std::pair<Index, Index>, std::set<std::string>> by_row;
  for (Index row = 0; row < balls.rows(); ++row) {
    for (const auto& [first, gate] : gates) {
      for (Index j = first; j < first + width; ++j) {
        if (error_over_bound(result.at(name).get(row * balls.columns() + j), balls(row, j)) > 1)
          by_row[{places[row].sequence, -places[row].step}].insert(gate);
      }
    }
  }
  std::set<std::string> wrong;
  Index sequence = -1;
  for (const auto& [place, names] : by_row) {
    if (std::exchange(sequence, place.first) != place.first) wrong.insert(names.begin(), names.end());
  }
  return wrong;
}

/// Far enough out that sigmoid and tanh are flat.
void saturate(Case& subject, Index first, Index width, fuzz::Random& random) {
  constexpr double kFar = 60;
  Tensor& input = subject.tensors.at("input");
  for (Index row = 0; row < input.rows(); ++row) {
    for (Index j = first; j < first + width; ++j) input.set(row * input.columns() + j, kFar * random.sign());
  }
}

}  // namespace

std::vector<std::pair<Index, std::string>> gates_of(const Graph& graph) {
  std::vector<std::pair<Index, std::string>> gates;
  for (const Node& node : graph.nodes) {
    if (node.op != Op::activate || node.name.empty()) continue;
    const Node* part = &node;
    while (part->op != Op::block && !part->operands.empty()) part = &graph[part->operands[0]];
    if (part->op == Op::block) gates.emplace_back(part->first, node.name);
  }
  return gates;
}

std::string first_wrong_site(const Failure& failure) {
  const std::string& name = failure.lead().name;
  if (failure.graph.find_output(name) != nullptr &&
      failure.subject.layer->tensor(name).content != Content::intermediate)
    return "";
  if (name != "grad_input") return name;
  if (failure.subject.find("input_weight") != nullptr) return "";
  const std::set<std::string> wrong = wrong_gates(failure);
  if (wrong.size() <= 1) return wrong.empty() ? "" : *wrong.begin();

  // What several gates have in common is the gradient of the first state that they all feed.
  const Graph& graph = failure.graph;
  std::vector<State> states = graph.states;
  std::sort(states.begin(), states.end(),
            [](const State& a, const State& b) { return a.updated < b.updated; });
  for (const State& state : states) {
    const std::vector<NodeId> parts = evaluation_order(graph, {state.updated}, false);
    const auto count =
        std::count_if(parts.begin(), parts.end(), [&](NodeId id) { return wrong.contains(graph[id].name); });
    if (count == std::ssize(wrong)) return state.name;
  }
  return "";
}

void try_location(Failure& failure) {
  if (failure.confirming() || (!failure.found().empty() && !failure.is_small())) return;
  if (const std::string site = first_wrong_site(failure); !site.empty()) failure.accept({.site = site});
}

std::optional<Explanation> try_saturation(Reruns& reruns) {
  // A fault that needs several sequences, or a certain width, is not in the equations.
  const Case plain = reruns.plain_sibling({4});
  const auto fails_forward = [&](const Case& subject) {
    return reruns.examine(subject).judgement.forward == Verdict::fail;
  };
  if (plain.find("input") == nullptr || plain.find("input_weight") != nullptr || !fails_forward(plain))
    return std::nullopt;
  const Sizes sizes = validate(plain);
  const Graph graph = forward_graph(*plain.layer, plain.attributes, sizes);
  Case all = plain;
  for (const auto& [first, gate] : gates_of(graph)) {
    Case one = plain;
    for (Case* subject : {&one, &all}) saturate(*subject, first, sizes['D'], reruns.random);
    if (reruns.examine(one).judgement.forward == Verdict::pass) return Explanation{.site = gate};
  }
  if (graph.states.empty() || !fails_forward(all)) return std::nullopt;
  // No gate is at fault, so it is the first state that is wrong after one step.
  if (graph.states.size() == 1) return Explanation{.site = graph.states[0].name};
  const Judgement judgement = reruns.examine(reruns.plain_sibling({1, 1, 1})).judgement;
  std::vector<State> states = graph.states;
  std::sort(states.begin(), states.end(),
            [](const State& a, const State& b) { return a.updated < b.updated; });
  for (const State& state : states) {
    const auto shown =
        std::find_if(judgement.tensors.begin(), judgement.tensors.end(), [&](const TensorJudgement& tensor) {
          return tensor.name == state.name || tensor.name == state.final;
        });
    if (shown == judgement.tensors.end()) return std::nullopt;
    if (shown->verdict == Verdict::fail) return Explanation{.site = state.name};
  }
  return std::nullopt;
}

}  // namespace seqparity::diagnosis
