#include "fuzz/restack.h"

#include "core/text.h"
#include "fuzz/random.h"
#include "layers/network.h"

namespace seqparity::fuzz {
namespace {

/// One of the equal blocks that the directions have along an axis.
Tensor side_of(const Tensor& both, int side, std::size_t axis) {
  Shape shape = both.shape();
  shape[axis] /= 2;
  Tensor half(both.dtype(), shape);
  const Index run = axis == 0 ? half.size() : half.columns();
  for (Index at = 0; at < half.size(); ++at) half.set(at, both.get((at / run * 2 + side) * run + at % run));
  return half;
}

}  // namespace

Case restacked(const Case& network, const Substack& kept) {
  const Layer& whole = *network.layer;
  const bool halves = kept.side >= 0 && whole.sides() == 2;
  Case result = network;
  result.attributes.last_layer = kept.depth - 1;
  result.attributes.bidirectional = network.attributes.bidirectional && !halves;
  result.attributes.reverse = network.attributes.reverse || (halves && kept.side == 1);
  if (kept.depth == 1) result.attributes.dropout.reset();
  const Layer& layer = *(result.layer = &network_of(whole, result.attributes));
  result.bias_parts = {};
  result.tensors = result.initial = {};
  result.wanted.clear();

  for (const TensorSpec& spec : layer.tensors) {
    const Part& part = layer.parts[spec.part];
    const int old_part = (kept.first + part.layer) * whole.sides() + (halves ? kept.side : part.side);
    const std::string name = is_per_part(spec) ? spec.own + whole.parts[old_part].suffix : spec.name;
    if (contains(network.wanted, name)) result.wanted.push_back(spec.name);
    const Tensor* old = find(spec.returned() ? network.initial : network.tensors, name);
    if (old == nullptr) continue;
    Tensor& tensor = (spec.returned() ? result.initial : result.tensors)[spec.name] = *old;
    if (halves && spec.name == "grad_hidden") tensor = side_of(*old, kept.side, 1);
    if (halves && spec.content == Content::input_weight && part.layer > 0)
      tensor = side_of(*old, kept.side, 0);
  }
  if (kept.first == 0) return result;
  Tensor& input = result.tensors["input"] =
      Tensor(network.dtype, {network.find("input")->rows(), result.find("input_weight")->rows()});
  Random random(network.seed);
  for (Index at = 0; at < input.size(); ++at) input.set(at, random.uniform(-1, 1));
  result.initial.erase("grad_input");
  return result;
}

}  // namespace seqparity::fuzz
