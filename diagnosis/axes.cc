#include "core/text.h"
#include "diagnosis/hypotheses.h"

namespace seqparity::diagnosis {
namespace {

std::string axes_of(const TensorSpec& spec, const Sizes& sizes) {
  const Extent extent = spec.shape.back().in(sizes);
  return text(extent.outer) + extent.symbol;
}

/// Supposes that each row lies in memory with two of its axes exchanged.
void exchange(Tensor& tensor, const std::string& axes, const Sizes& sizes, char one, char other) {
  std::string stored = axes;
  std::swap(stored[axes.find(one)], stored[axes.find(other)]);
  std::vector<Index> sources(tensor.columns());
  const Contraction copy(text(stored, ",->", axes), [&](char axis) { return sizes[axis]; });
  copy.for_each_term([&](Index from, Index /*unused*/, Index to) { sources[to] = from; });
  const Index width = tensor.columns();
  rearrange(tensor, [&](Index at) { return at / width * width + sources[at % width]; });
}

/// In the tensors that have both axes, and that `applies` to.
void try_exchange(Failure& failure, char one, char other, const Explanation& explanation,
                  const std::function<bool(const TensorSpec&)>& applies) {
  if (failure.sizes[one] < 2 || failure.sizes[other] < 2) return;
  failure.suppose(explanation, [&](Variant& variant) {
    bool changed = false;
    for (Tensors* tensors : {&variant.subject.tensors, &variant.subject.initial, &variant.result}) {
      for (auto& [name, tensor] : *tensors) {
        const TensorSpec& spec = failure.subject.layer->tensor(name);
        const std::string axes = axes_of(spec, failure.sizes);
        if (!contains(axes, one) || !contains(axes, other) || !applies(spec)) continue;
        exchange(tensor, axes, failure.sizes, one, other);
        changed = true;
      }
    }
    return changed;
  });
}

}  // namespace

void try_exchanged_axes(Failure& failure) {
  const Layer& layer = *failure.subject.layer;
  if (!layer.hides_state()) return;
  const auto any = [](const TensorSpec&) { return true; };
  for (const AttributeSpec& group : layer.attributes) {
    if (group.kind != AttributeSpec::Kind::count || group.symbol == layer.heads) continue;
    try_exchange(failure, layer.heads, group.symbol,
                 {"head_mapping", text("with ", group.name,
                                       " above 1, head h goes with key head h % H, for H key heads, "
                                       "but must go with h / ",
                                       group.name)},
                 any);
  }
  const std::string widths = layer.width_symbols();
  const State& state = failure.graph.states.front();
  const std::string words =
      text(" is taken as ", widths.substr(1), " by ", widths.substr(0, 1), ", which is transposed");
  // A large result is judged only a few times, so the likeliest goes first.
  const std::string& lead = failure.lead().name;
  const auto try_alone = [&](const std::string& tensor) {
    try_exchange(failure, widths[0], widths[1],
                 {"state_transposed", failure.names.tensor(tensor) + words, tensor},
                 [&](const TensorSpec& spec) { return spec.name == tensor; });
  };
  const bool only_returned = failure.subject.layer->tensor(lead).content == Content::state;
  if (only_returned) try_alone(lead);
  try_exchange(failure, widths[0], widths[1], {"state_transposed", "the state" + words, state.name}, any);
  if (!only_returned) try_alone(failure.failed_forward() ? state.initial : "grad_" + state.final);
}

}  // namespace seqparity::diagnosis
