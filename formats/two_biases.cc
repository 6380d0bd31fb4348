#include "formats/two_biases.h"
#include "core/text.h"

#include <cmath>
#include <cstring>

namespace seqparity {
namespace {

bool has_two_biases(const Case& subject, Convention convention) {
  if (subject.layer->find_tensor("bias") == nullptr) return false;
  if (convention != Convention::keras) return convention != Convention::paddle;
  const LayerConvention* own = subject.layer->find_convention(convention);
  return own != nullptr && !own->second_bias_with.empty() &&
         subject.attributes.choice(own->second_bias_with) != 0;
}

}  // namespace

Index columns_with_second_bias(const Case& subject, Convention convention, Index columns) {
  if (!has_two_biases(subject, convention)) return 0;
  // Where the last gate has a bias of its own, that is its second.
  const TensorSpec* apart = subject.layer->find_tensor("state_bias");
  const Index gates = std::ssize(subject.layer->tensor("bias").blocks);
  return apart != nullptr && subject.allows(*apart) ? columns / gates * (gates - 1) : columns;
}

Tensor split_bias(const Case& subject, Convention convention) {
  const Layer& layer = *subject.layer;
  const Index count = layer.shape_of(layer.tensor("bias"), validate(subject)).back();
  const Index all = count * std::ssize(layer.parts);
  const Index shared = columns_with_second_bias(subject, convention, count);
  Tensor parts(subject.dtype, {2, all});
  for (int part = 0; part < std::ssize(layer.parts); ++part) {
    const Tensor* bias = subject.find("bias" + layer.parts[part].suffix);
    for (Index j = 0, at = part * count; bias != nullptr && j < count; ++j, ++at) {
      const double whole = bias->get(j);
      if (j >= shared || !std::isfinite(whole)) {
        parts.set(at, whole);
      } else if (subject.has_bias_parts(j, part)) {
        parts.set(at, subject.bias_parts.get(at));
        parts.set(all + at, subject.bias_parts.get(all + at));
      } else {
        // The larger part is at least half, so the difference is exact (Sterbenz's lemma).
        const double larger = round_to(subject.dtype, whole * (0.55 + 0.04 * static_cast<double>(j % 7)));
        parts.set(j % 2 * all + at, larger);
        parts.set((1 - j % 2) * all + at, whole - larger);
      }
    }
  }
  return parts;
}

void put_bias_parts(const Case& subject, Convention convention, Tensors& tensors) {
  if (convention == Convention::paddle || !subject.has_any("bias")) return;
  const Tensor parts = split_bias(subject, convention);
  const std::byte* from = parts.bytes().data();
  for (const std::string_view name : {std::string_view("bias"), kSecondBias}) {
    for (const Part& part : subject.layer->parts) {
      Tensor bias(subject.dtype, {parts.columns() / std::ssize(subject.layer->parts)});
      std::memcpy(bias.bytes().data(), from, bias.bytes().size());
      from += bias.bytes().size();
      if (subject.find("bias" + part.suffix) != nullptr) tensors[text(name, part.suffix)] = std::move(bias);
    }
  }
}

void copy_bias_gradients(const Layer& layer, Tensors& tensors) {
  for (const Part& part : layer.parts) {
    if (const Tensor* gradient = find(tensors, "grad_bias" + part.suffix))
      tensors[text("grad_", kSecondBias, part.suffix)] = *gradient;
  }
}

void add_biases(Case& subject) {
  const std::vector<Part>& parts = subject.layer->parts;
  for (Index part = 0; part < std::ssize(parts); ++part) {
    const auto second = subject.tensors.extract(text(kSecondBias, parts[part].suffix));
    if (second.empty()) continue;
    const Index count = second.mapped().size();
    const Index all = count * std::ssize(parts);
    Tensor& bias =
        subject.tensors.try_emplace("bias" + parts[part].suffix, subject.dtype, Shape{count}).first->second;
    if (subject.bias_parts.shape() != Shape{2, all}) subject.bias_parts = Tensor(subject.dtype, {2, all});
    for (Index j = 0; j < count; ++j) {
      subject.bias_parts.set(part * count + j, bias.get(j));
      subject.bias_parts.set(all + part * count + j, second.mapped().get(j));
      bias.set(j, bias.get(j) + second.mapped().get(j));
    }
  }
}

}  // namespace seqparity
