#include "cases/steps.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace seqparity {

Steps::Steps(const Layer& layer, const Attributes& attributes, const Sizes& sizes, bool streaming,
             const Graph& graph, const std::function<Offsets(const std::string&)>& offsets_in) {
  const TensorSpec& output = layer.tensor(graph.outputs.front().tensor);
  const Index rows = output.shape.front().value(sizes);
  if (layer.recurrent) {
    const Offsets given = offsets_in(output.offsets);
    offsets_ = streaming ? std::vector<Index>{0, rows} : std::vector<Index>(given.begin(), given.end());
    if (graph.chunk > 1) offsets_ = {0, (rows + graph.chunk - 1) / graph.chunk};
    layout_ = sequence_to_batch(offsets_, attributes.reverse);
    return;
  }
  layout_.batch_offsets = {0, rows};
  layout_.batch_rows.resize(rows);
  std::iota(layout_.batch_rows.begin(), layout_.batch_rows.end(), Index{0});

  const auto joined = std::find_if(graph.nodes.begin(), graph.nodes.end(),
                                   [](const Node& node) { return node.op == Op::joined; });
  if (joined == graph.nodes.end()) return;
  const std::array<const TensorSpec*, 2> sides = {&layer.tensor(joined->tensor),
                                                  &layer.tensor(joined->second_tensor)};
  const std::array<Offsets, 2> offsets = {offsets_in(sides[0]->offsets), offsets_in(sides[1]->offsets)};
  offsets_ = {0};
  for (Index s = 0; s + 1 < offsets[0].size(); ++s) {
    for (const int side : {0, 1}) {
      for (Index row = offsets.at(side)[s]; row < offsets.at(side)[s + 1]; ++row)
        origins_.push_back({&sides.at(side)->name, row});
    }
    offsets_.push_back(std::ssize(origins_));
  }
}

Steps::Steps(const Case& subject, const Sizes& sizes, const Graph& graph)
    : Steps(*subject.layer, subject.attributes, sizes, subject.streaming(), graph,
            [&](const std::string& name) { return subject.find(name)->indices(); }) {}

std::vector<Steps::Run> Steps::softmax_runs(Activation function, Index width) const {
  std::vector<Run> runs;
  for (Index row = 0; function == Activation::softmax && row < rows(); ++row)
    runs.push_back({row * width, width});
  for (std::size_t s = 1; function == Activation::sequence_softmax && s < offsets_.size(); ++s) {
    if (offsets_[s] > offsets_[s - 1]) runs.push_back({offsets_[s - 1], offsets_[s] - offsets_[s - 1]});
  }
  return runs;
}

}  // namespace seqparity
