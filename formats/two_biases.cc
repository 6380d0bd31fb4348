#include "formats/two_biases.h"

#include <cmath>
#include <cstring>

namespace seqparity {
namespace {

bool has_two_biases(const Case& subject, Convention convention) {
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
  const Tensor& bias = subject.tensors.at("bias");
  const Index count = bias.size();
  const Index shared = columns_with_second_bias(subject, convention, count);
  Tensor parts(subject.dtype, {2, count});
  for (Index j = 0; j < count; ++j) {
    const double whole = bias.get(j);
    if (j >= shared || !std::isfinite(whole)) {
      parts.set(j, whole);
    } else if (subject.has_bias_parts(j)) {
      parts.set(j, subject.bias_parts.get(j));
      parts.set(count + j, subject.bias_parts.get(count + j));
    } else {
      // The larger part is at least half, so the difference is exact (Sterbenz's lemma).
      const double larger = round_to(subject.dtype, whole * (0.55 + 0.04 * static_cast<double>(j % 7)));
      parts.set(j % 2 * count + j, larger);
      parts.set((1 - j % 2) * count + j, whole - larger);
    }
  }
  return parts;
}

void put_bias_parts(const Case& subject, Convention convention, Tensors& tensors) {
  if (convention == Convention::paddle || subject.find("bias") == nullptr) return;
  const Tensor parts = split_bias(subject, convention);
  const std::size_t size = parts.bytes().size() / 2;
  for (const bool second : {false, true}) {
    Tensor& part = tensors[second ? std::string(kSecondBias) : "bias"] =
        Tensor(subject.dtype, {parts.columns()});
    std::memcpy(part.bytes().data(), &parts.bytes()[second ? size : 0], size);
  }
}

void add_biases(Case& subject) {
  const auto second = subject.tensors.extract(std::string(kSecondBias));
  if (second.empty()) return;
  const Index count = second.mapped().size();
  Tensor& bias = subject.tensors.try_emplace("bias", subject.dtype, Shape{count}).first->second;
  subject.bias_parts = Tensor(subject.dtype, {2, count});
  for (Index j = 0; j < count; ++j) {
    subject.bias_parts.set(j, bias.get(j));
    subject.bias_parts.set(count + j, second.mapped().get(j));
    bias.set(j, bias.get(j) + second.mapped().get(j));
  }
}

}  // namespace seqparity
