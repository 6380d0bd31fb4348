#include "fuzz/cut.h"

#include <algorithm>
#include <numeric>

#include "core/text.h"

namespace seqparity::fuzz {
namespace {

std::vector<const TensorSpec*> offsets_inputs(const Layer& layer) {
  std::vector<const TensorSpec*> specs;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role == Role::input && spec.integer()) specs.push_back(&spec);
  }
  return specs;
}

std::vector<Index> run_of(Index first, Index count) {
  std::vector<Index> run(count);
  std::iota(run.begin(), run.end(), first);
  return run;
}

/// The positions i * stride + j.
std::vector<Index> crossed(const std::vector<Index>& outer, Index stride, const std::vector<Index>& inner) {
  std::vector<Index> positions;
  for (const Index i : outer) {
    for (const Index j : inner) positions.push_back(i * stride + j);
  }
  return positions;
}

Tensor gathered(const Tensor& from, Shape shape, const std::vector<Index>& positions) {
  Tensor result(from.dtype(), std::move(shape));
  const Index bytes = size_of(from.dtype());
  for (Index i = 0; i < result.size(); ++i) {
    std::copy_n(from.bytes().begin() + positions[i] * bytes, bytes, result.bytes().begin() + i * bytes);
  }
  return result;
}

}  // namespace

std::vector<Piece> pieces_of(const Case& subject) {
  const std::vector<const TensorSpec*> specs = offsets_inputs(*subject.layer);
  std::vector<Piece> pieces(specs.empty() ? sequence_count(subject)
                                          : subject.find(specs[0]->name)->size() - 1);
  for (Index s = 0; s < std::ssize(pieces); ++s) {
    pieces[s].sequence = s;
    for (const TensorSpec* spec : specs) {
      const Offsets offsets = subject.find(spec->name)->indices();
      pieces[s].ranges.push_back({0, offsets[s + 1] - offsets[s]});
    }
  }
  return pieces;
}

std::vector<Index> rows_of(const Case& subject, const TensorSpec& spec, const std::vector<Piece>& pieces) {
  const std::vector<const TensorSpec*> inputs = offsets_inputs(*subject.layer);
  // Rows that returned offsets divide are those of each input in turn.
  const bool joined = subject.find(spec.offsets) == nullptr;
  std::vector<Offsets> sides;
  sides.reserve(inputs.size());
  for (const TensorSpec* input : inputs) sides.push_back(subject.find(input->name)->indices());

  std::vector<Index> rows;
  for (const Piece& piece : pieces) {
    if (spec.rows == Rows::sequence) rows.push_back(piece.sequence);
    for (std::size_t side = 0; spec.rows == Rows::ragged && side < sides.size(); ++side) {
      if (!joined && inputs[side]->name != spec.offsets) continue;
      Index start = piece.ranges[side].first;
      for (std::size_t other = 0; other < sides.size(); ++other) {
        if (joined || other == side) start += sides[other][piece.sequence + (other < side ? 1 : 0)];
      }
      for (Index i = 0; i < piece.ranges[side].count; ++i) rows.push_back(start + i);
    }
  }
  return rows;
}

Tensor cut(const Case& subject, const TensorSpec& spec, const Tensor& tensor,
           const std::vector<Piece>& pieces) {
  if (spec.rows == Rows::shared) return tensor;
  const std::vector<Index> rows = rows_of(subject, spec, pieces);
  return gathered(tensor, {std::ssize(rows), tensor.columns()},
                  crossed(rows, tensor.columns(), run_of(0, tensor.columns())));
}

Case cut(const Case& subject, const std::vector<Piece>& pieces) {
  Case result = subject;
  for (Tensors* tensors : {&result.tensors, &result.initial}) {
    for (auto& [name, tensor] : *tensors) tensor = cut(subject, subject.layer->tensor(name), tensor, pieces);
  }
  const std::vector<const TensorSpec*> inputs = offsets_inputs(*subject.layer);
  for (std::size_t side = 0; side < inputs.size(); ++side) {
    std::vector<Index> offsets = {0};
    for (const Piece& piece : pieces) offsets.push_back(offsets.back() + piece.ranges[side].count);
    result.tensors[inputs[side]->name] = Tensor::of_indices(offsets);
  }
  return result;
}

Case narrowed(const Case& subject, char symbol, Index first, Index count) {
  const Sizes sizes = validate(subject);
  const auto kept = [&](char of) { return of == symbol ? run_of(first, count) : run_of(0, sizes[of]); };
  const auto blocks = [&](char of, Index factor) { return crossed(run_of(0, factor), sizes[of], kept(of)); };
  const auto positions_along = [&](const Extent& extent) {
    if (extent.plus != 0) return run_of(0, extent.value(sizes));
    if (!extent.outer.empty()) {
      std::vector<Index> positions = {0};
      for (const char axis : text(extent.outer) + extent.symbol)
        positions = crossed(positions, sizes[axis], kept(axis));
      return positions;
    }
    if (extent.times == 0) return blocks(extent.symbol, extent.factor);
    if (extent.times != extent.symbol)
      return crossed(kept(extent.symbol), sizes[extent.times], kept(extent.times));
    // Paddle's flat weight: a matrix of all blocks but the last, and then a square one.
    const Index width = sizes[extent.symbol];
    const Index wide = (extent.factor - 1) * width;
    std::vector<Index> positions =
        crossed(kept(extent.symbol), wide, blocks(extent.symbol, extent.factor - 1));
    for (const Index at : crossed(kept(extent.symbol), width, kept(extent.symbol)))
      positions.push_back(width * wide + at);
    return positions;
  };

  Case result = subject;
  for (const AttributeSpec& spec : subject.layer->attributes) {
    if (spec.symbol == symbol) spec.set(result.attributes, text(count));
  }
  for (Tensors* tensors : {&result.tensors, &result.initial}) {
    for (auto& [name, tensor] : *tensors) {
      const TensorSpec& spec = subject.layer->tensor(name);
      if (spec.integer()) continue;
      Shape shape;
      std::vector<Index> positions = {0};
      for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
        const std::vector<Index> along = positions_along(spec.shape[axis].in(sizes));
        shape.push_back(std::ssize(along));
        positions = crossed(positions, tensor.shape()[axis], along);
      }
      tensor = gathered(tensor, shape, positions);
    }
  }
  return result;
}

}  // namespace seqparity::fuzz
