#include <algorithm>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "fuzz/restack.h"
#include "layers/network.h"
#include "oracle/end_to_end.h"

namespace seqparity::diagnosis {

// Faults between the layers and directions of a network, each of whose parts is right.

namespace {

using PartMap = std::function<int(int)>;

/// Gives each part the tensor that the part source(it) had.
bool move_between_parts(const Layer& network, Tensors& tensors, const std::string& own,
                        const PartMap& source) {
  const Tensors old = tensors;
  bool moved = false;
  for (int part = 0; part < std::ssize(network.parts); ++part) {
    const Tensor* from = find(old, own + network.parts[source(part)].suffix);
    tensors.erase(own + network.parts[part].suffix);
    if (from != nullptr) tensors[own + network.parts[part].suffix] = *from;
    moved = moved || (from != nullptr && source(part) != part);
  }
  return moved;
}

/// The initial states, or the final ones: one of them, and all together.
std::vector<std::vector<std::string>> groups_of_states(const Failure& failure, bool initial) {
  std::vector<std::vector<std::string>> groups(1);
  for (const State& state : failure.graph.states) {
    groups.front().push_back(initial ? state.initial : state.final);
    if (failure.graph.states.size() > 1) groups.push_back({groups.front().back()});
  }
  return groups;
}

std::string called(const Failure& failure, const std::vector<std::string>& states) {
  const Vocabulary names(failure.subject.layer->cell(), failure.names.convention());
  std::vector<std::string> theirs;
  for (const std::string& name : states) {
    if (failure.subject.has_any(name) || failure.result.contains(name)) theirs.push_back(names.tensor(name));
  }
  return join(theirs, " and ");
}

/// `slot` gives the place in which the kernel keeps each part's state.
void try_state_order(Failure& failure, const std::string& id, const std::string& words, const PartMap& slot) {
  const Layer& network = *failure.subject.layer;
  std::vector<std::vector<std::string>> groups = groups_of_states(failure, true);
  for (std::vector<std::string>& group : groups_of_states(failure, false)) groups.push_back(std::move(group));
  groups.push_back(groups.front());
  for (const State& state : failure.graph.states) groups.back().push_back(state.final);
  for (const std::vector<std::string>& states : groups) {
    failure.suppose(
        {id, text("in ", called(failure, states), ", ", words), states.front()}, [&](Variant& variant) {
          bool moved = false;
          variant.subject.wanted.clear();
          for (const std::string& state : states) {
            for (const std::string& own : {state, "grad_" + state}) {
              for (Tensors* tensors : {&variant.subject.tensors, &variant.subject.initial, &variant.result})
                moved = move_between_parts(network, *tensors, own, slot) || moved;
            }
          }
          return moved;
        });
  }
}

void try_state_orders(Failure& failure) {
  const int depth = failure.subject.layer->depth();
  const int sides = failure.subject.layer->sides();
  if (sides == 2)
    try_state_order(failure, "state_directions_swapped", "the two directions are swapped",
                    [](int part) { return part ^ 1; });
  if (depth > 1) {
    try_state_order(failure, "state_layers_swapped", "the layers are in reverse order",
                    [=](int part) { return (depth - 1 - part / sides) * sides + part % sides; });
  }
  if (depth > 1 && sides == 2) {
    try_state_order(failure, "state_by_direction",
                    "all forward directions come first, where each layer's two belong together",
                    [=](int part) { return part % 2 * depth + part / 2; });
  }
}

/// Whether the tensors of all parts are those of the parts that source() names, and they differ from them.
bool drop_copies(const Layer& network, Result& result, const std::string& own, const PartMap& source) {
  bool dropped = false;
  for (int part = 0; part < std::ssize(network.parts); ++part) {
    const Tensor* copy = find(result, own + network.parts[part].suffix);
    const Tensor* original = find(result, own + network.parts[source(part)].suffix);
    if (source(part) == part || copy == nullptr || original == nullptr) continue;
    if (*copy != *original) return false;
    dropped = result.erase(own + network.parts[part].suffix) > 0;
  }
  return dropped;
}

void try_shared_state(Failure& failure, const std::string& whose, const PartMap& source) {
  const Layer& network = *failure.subject.layer;
  for (const std::vector<std::string>& states : groups_of_states(failure, true)) {
    failure.suppose(
        {"state_shared", text("all start from the ", called(failure, states), " of ", whose), states.front()},
        [&](Variant& variant) {
          bool moved = false;
          for (const std::string& state : states) {
            moved = move_between_parts(network, variant.subject.tensors, state, source) || moved;
            for (const Part& part : network.parts) variant.forget_gradient(state + part.suffix);
          }
          return moved;
        });
  }
  for (const std::vector<std::string>& states : groups_of_states(failure, false)) {
    Result rest = failure.result;
    const auto is_copied = [&](const std::string& state) {
      return drop_copies(network, rest, state, source);
    };
    if (!failure.open("state_shared") || !std::all_of(states.begin(), states.end(), is_copied)) continue;
    const auto is_explained = [&](const TensorJudgement& tensor) {
      return tensor.verdict != Verdict::fail || tensor.direction == Direction::backward ||
             !rest.contains(tensor.name);
    };
    if (failure.failed_forward() &&
        std::all_of(failure.judgement.tensors.begin(), failure.judgement.tensors.end(), is_explained))
      failure.accept({"state_shared",
                      text(called(failure, states), " holds the state of ", whose, " throughout"),
                      states.front()});
  }
}

void try_shared_states(Failure& failure) {
  const int depth = failure.subject.layer->depth();
  const int sides = failure.subject.layer->sides();
  for (const int layer : depth > 1 ? std::vector{0, depth - 1} : std::vector<int>()) {
    try_shared_state(failure, layer == 0 ? "the first layer" : "the last layer",
                     [=](int part) { return layer * sides + part % sides; });
  }
  if (sides == 2) try_shared_state(failure, "the forward direction", [](int part) { return part & ~1; });
}

void swap_halves(Tensor& tensor, bool of_rows) {
  const Index whole = of_rows ? tensor.size() : tensor.columns();
  rearrange(tensor, [&](Index at) { return at / whole * whole + (at + whole / 2) % whole; });
}

/// For an input weight that gets the sum of the two directions in both halves, or only in the first.
void sum_halves(Tensor& weight, bool in_both) {
  const Index half = weight.size() / 2;
  for (Index at = 0; at < half; ++at) {
    const double value = weight.get(at) + (in_both ? weight.get(half + at) : 0);
    weight.set(at, value);
    weight.set(half + at, value);
  }
}

/// The output is the sum or the mean of the directions, in both halves.
void try_summed_output(Failure& failure) {
  const Tensor* got = find(failure.result, "hidden");
  if (!failure.open("halves_summed") || got == nullptr || !failure.failed("hidden")) return;
  Tensor swapped = *got;
  swap_halves(swapped, false);
  if (swapped != *got) return;
  Case forward = failure.subject;
  drop_backward(forward);
  forward.wanted = {"hidden"};
  const Tensor right = run_in_double(forward).at("hidden");
  swap_halves(swapped = right, false);
  for (const double factor : {1.0, 0.5}) {
    Tensor sums = right;
    for (Index at = 0; at < sums.size(); ++at) sums.set(at, factor * (right.get(at) + swapped.get(at)));
    if (rms_distance(*got, sums) < std::sqrt(failure.contract.elem) * rms_distance(*got, right)) {
      return failure.accept({"halves_summed",
                             text(failure.names.tensor("hidden"), " holds the ", factor == 1 ? "sum" : "mean",
                                  " of the two directions, not one beside the other"),
                             "hidden"});
    }
  }
}

void try_halves(Failure& failure) {
  const Layer& network = *failure.subject.layer;
  if (network.sides() == 1) return;
  failure.suppose(
      {"halves_swapped", text("in ", failure.names.tensor("hidden"), ", the reverse direction comes first"),
       "hidden"},
      [](Variant& variant) {
        if (Tensor* upstream = variant.input("grad_hidden")) swap_halves(*upstream, false);
        if (variant.result.contains("hidden")) swap_halves(variant.result.at("hidden"), false);
        return true;
      });
  try_summed_output(failure);
  // At every layer, and then at each alone.
  for (int only = 0; only < network.depth() && network.depth() > 1 && (only == 0 || network.depth() > 2);
       ++only) {
    const std::string who =
        only == 0 && network.depth() > 2 ? "each layer above the first" : text("layer ", std::max(only, 1));
    const auto suppose = [&](const char* id, const char* what,
                             const std::function<void(Variant&, const std::string&)>& change) {
      failure.suppose({id, text(who, " gets ", what), text("input_weight_l", std::max(only, 1))},
                      [&](Variant& variant) {
                        for (const Part& part : network.parts) {
                          if (part.layer > 0 && (only == 0 || part.layer == only))
                            change(variant, "input_weight" + part.suffix);
                        }
                        return true;
                      });
    };
    suppose("halves_swapped", "the reverse direction of the layer below first",
            [](Variant& variant, const std::string& name) {
              variant.change_with_gradient(name, [](Tensor& weight) { swap_halves(weight, true); });
            });
    for (const bool in_both : {true, false}) {
      suppose("halves_summed", "the sum of the two directions below, not one beside the other",
              [=](Variant& variant, const std::string& name) {
                variant.widen();
                variant.forget_gradient(name);
                sum_halves(*variant.input(name), in_both);
              });
    }
  }
}

/// The layers below then get only the gradients of their own final states.
void try_stopped_gradient(Failure& failure) {
  const Layer& network = *failure.subject.layer;
  int highest = 0;
  for (const TensorJudgement& tensor : failure.judgement.tensors) {
    if (tensor.verdict == Verdict::fail)
      highest = std::max(highest, network.parts[network.tensor(tensor.name).part].layer);
  }
  if (failure.failed_forward()) return;
  // If it stops below every layer, only the first one shows that by itself.
  for (const int layer : {highest + 1, 1}) {
    if (highest + 1 == network.depth() || !failure.open("gradient_stops")) return;
    Case below = fuzz::restacked(failure.subject, {0, layer});
    below.tensors.erase("grad_hidden");
    below.wanted.clear();
    Result gradients = failure.result;
    std::erase_if(gradients, [&](const auto& entry) {
      return !entry.first.starts_with("grad_") || below.layer->find_tensor(entry.first) == nullptr;
    });
    const std::optional<Verdict> verdict =
        judge(below, gradients, failure.contract, {.certify = false}).worst();
    if (verdict != Verdict::pass && !(failure.confirming() && verdict == Verdict::inconclusive)) continue;
    failure.accept({"gradient_stops",
                    layer > highest ? text("no gradient passes from layer ", layer, " to layer ", layer - 1)
                                    : "no gradient passes from a layer to the one below",
                    text("input_weight_l", layer)});
  }
}

}  // namespace

void try_wiring(Failure& failure) {
  try_stopped_gradient(failure);
  try_halves(failure);
  try_state_orders(failure);
  try_shared_states(failure);
}

void try_part_location(Failure& failure) {
  if (failure.confirming()) return;
  const Layer& network = *failure.subject.layer;
  // Errors go up in forward and down in backward.
  const TensorSpec* first = nullptr;
  for (const TensorJudgement& tensor : failure.judgement.tensors) {
    const TensorSpec& spec = network.tensor(tensor.name);
    if (tensor.verdict != Verdict::fail || tensor.direction != failure.lead().direction || !is_per_part(spec))
      continue;
    const int beyond =
        first == nullptr ? 0 : network.parts[spec.part].layer - network.parts[first->part].layer;
    if (first == nullptr || (failure.failed_forward() ? beyond < 0 : beyond > 0)) first = &spec;
  }
  const std::string start = "no known explanation fits; the first to go wrong is ";
  if (first != nullptr) {
    return failure.accept({.words = text(start, describe(network.parts[first->part], network), ", in ",
                                         failure.names.tensor(first->name)),
                           .site = first->name});
  }
  // The last layer's final states are only held to its own rows, so it is at fault if those below are right.
  const int last = (network.depth() - 1) * network.sides();
  const bool are_shown_below =
      last == 0 || failure.result.contains("final_hidden" + network.parts[last - 1].suffix);
  if (failure.lead().name != "hidden" || !are_shown_below) return;
  const Part& part = network.parts[last + failure.lead().first->position.column * network.sides() /
                                              failure.result.at("hidden").columns()];
  failure.accept({.words = text(start, describe(part, network), ", in ", failure.names.tensor("hidden")),
                  .site = "hidden"});
}

}  // namespace seqparity::diagnosis
