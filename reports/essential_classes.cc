#include "reports/essential_classes.h"

#include <algorithm>

namespace seqparity {
namespace {

bool is_live(const Tensor& tensor) { return tensor != Tensor(tensor.dtype(), tensor.shape()); }

/// Whether all the case's inputs of one kind are there, and not all zeros.
bool are_live(const Case& subject, Content content) {
  return std::all_of(
      subject.layer->tensors.begin(), subject.layer->tensors.end(), [&](const TensorSpec& spec) {
        const Tensor* tensor = subject.find(spec.name);
        return spec.role != Role::input || spec.content != content || (tensor != nullptr && is_live(*tensor));
      });
}

/// For each sequence, the fewest rows that it has in any input.
std::vector<Index> shortest_lengths(const Case& subject) {
  std::vector<Index> lengths;
  for (const auto& [name, tensor] : subject.tensors) {
    if (tensor.dtype() != DType::int64) continue;
    lengths.resize(tensor.size() - 1, tensor.indices()[tensor.size() - 1]);
    for (Index s = 0; s < std::ssize(lengths); ++s)
      lengths[s] = std::min(lengths[s], tensor.indices()[s + 1] - tensor.indices()[s]);
  }
  if (!subject.layer->tensors.front().integer()) lengths.assign(sequence_count(subject), 1);
  return lengths;
}

Index sequences_with_rows(const Case& subject, Index rows) {
  const std::vector<Index> lengths = shortest_lengths(subject);
  return std::count_if(lengths.begin(), lengths.end(), [&](Index length) { return length >= rows; });
}

/// Other values saturate the gates, or leave terms out.
bool has_ordinary_values(const Case& subject) {
  return (subject.data == "ordinary" || subject.data == "sparse") && are_live(subject, Content::weight) &&
         sequences_with_rows(subject, 1) > 0;
}

bool has_several_columns(const Case& subject) {
  const Sizes sizes = validate(subject);
  const std::string symbols = subject.layer->width_symbols();
  // That function exists only for one column.
  return subject.attributes.activation == Activation::sequence_softmax ||
         std::all_of(symbols.begin(), symbols.end(), [&](char symbol) { return sizes[symbol] > 1; });
}

bool takes_several_columns(const Layer& /*layer*/, const Limits& limits) {
  return limits.max_width != 1 && limits.widths != std::vector<Index>{1};
}

}  // namespace

const std::vector<EssentialClass>& essential_classes() {
  static const std::vector<EssentialClass> classes = {
      {"ordinary_values", "ordinary values", "", [](const Layer&, const Limits&) { return true; },
       has_ordinary_values},
      {"several_steps", "several steps with live recurrent weights", "max_steps=1",
       [](const Layer& layer, const Limits& limits) { return layer.recurrent && limits.max_steps != 1; },
       [](const Case& subject) { return sequences_with_rows(subject, 2) > 0; }},
      {"live_state", "a step from an initial state that is not zero", "",
       [](const Layer& layer, const Limits& limits) { return layer.recurrent && limits.max_steps == 1; },
       [](const Case& subject) { return are_live(subject, Content::state); }},
      {"several_sequences", "several sequences", "max_sequences=1",
       [](const Layer&, const Limits& limits) { return limits.max_sequences != 1; },
       [](const Case& subject) { return sequences_with_rows(subject, 1) > 1; }},
      {"several_columns", "a width above 1", "max_width=1", takes_several_columns, has_several_columns},
      {"several_layers", "several layers", "num_layers=1",
       [](const Layer&, const Limits& limits) { return limits.takes_depth(); },
       [](const Case& subject) { return subject.layer->depth() > 1; }, true},
      {"both_directions", "both directions", "bidirectional=false",
       [](const Layer&, const Limits& limits) { return limits.takes_both_directions(); },
       [](const Case& subject) { return subject.layer->sides() == 2; }, true},
  };
  return classes;
}

std::vector<std::string> essential_classes_of(const Case& subject) {
  std::vector<std::string> names;
  for (const EssentialClass& each : essential_classes()) {
    if (each.holds(subject)) names.emplace_back(each.name);
    if (names.empty()) break;
  }
  return names;
}

}  // namespace seqparity
