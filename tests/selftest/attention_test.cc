#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "core/text.h"
#include "layers/all.h"
#include "reference/backend.h"
#include "selftest/kernels/kernels.h"

namespace seqparity {
namespace {

constexpr int kAttentionVariants = 36;

/// The variants cover every combination of decay, beta, head groups and normalisation.
Case attention_case(int variant, const std::vector<Index>& offsets) {
  std::mt19937 random(variant);
  const auto coin = [&] { return random() % 2 == 0; };
  const Layer& layer = linear_attention_layer();
  Case subject(layer, DType::float64);
  Attributes& attributes = subject.attributes;
  const bool has_decay = variant % 3 > 0;
  const bool has_beta = variant / 3 % 2 == 1;
  attributes.decay_per_key = variant % 3 == 2;
  attributes.key_heads = 2;
  attributes.values_per_key = variant / 6 % 3 == 1 ? 2 : 1;
  attributes.queries_per_key = variant / 6 % 3 == 2 ? 2 : 1;
  attributes.normalize = variant / 18 == 1;
  if (coin()) attributes.scale = 0.375;
  if (coin()) attributes.epsilon = 0.25;
  subject.accumulate = coin();

  const Index rows = offsets.back();
  const Index sequences = std::ssize(offsets) - 1;
  const Index states = Index{2} * attributes.values_per_key;
  const Index key = 3;
  const Index value = 2;
  // Exact in every type, so that one reference serves them all.
  const auto filled = [&](const Shape& shape, double low, double high) {
    Tensor tensor(DType::float64, shape);
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, low + (high - low) * (random() % 128) / 128);
    return tensor;
  };
  Tensors& tensors = subject.tensors;
  tensors["offsets"] = Tensor::of_indices(offsets);
  tensors["key"] = filled({rows, 2 * key}, -0.5, 0.5);
  tensors["query"] = filled({rows, 2 * key * attributes.queries_per_key}, -1, 1);
  tensors["value"] = filled({rows, states * value}, -1, 1);
  tensors["grad_output"] = filled({rows, states * value * attributes.queries_per_key}, -1, 1);
  if (has_decay) tensors["decay"] = filled({rows, states * (attributes.decay_per_key ? key : 1)}, -0.25, 0);
  if (has_beta) tensors["beta"] = filled({rows, states}, 0, 1);
  for (const char* name : {"initial_state", "grad_final_state"}) {
    if (random() % 3 > 0) tensors[name] = filled({sequences, states * key * value}, -1, 1);
  }
  if (subject.accumulate) subject.initial["grad_key"] = filled({rows, 2 * key}, -1, 1);
  return subject;
}

struct Solved {
  Case subject;
  Result want;
};

std::vector<Solved> solved(const std::vector<std::vector<Index>>& layouts) {
  std::vector<Solved> all;
  for (const std::vector<Index>& offsets : layouts) {
    for (int variant = 0; variant < kAttentionVariants; ++variant) {
      const Case subject = attention_case(variant, offsets);
      all.push_back({subject, run_directly(reference::backend(), subject)});
    }
  }
  return all;
}

/// Prefill with lengths of 0, 1, a chunk of 32 and more than one of 64; decoding; and no sequences.
const std::vector<Solved>& attention_cases() {
  static const std::vector<Solved> all = solved({{0, 1, 1, 33, 103}, {0, 1, 2}, {0}});
  return all;
}

/// The largest error of a tensor, relative to 1 plus its largest value. NaN counts as infinite.
double distance(const Result& got, const Result& want, bool gradients) {
  double worst = 0;
  for (const auto& [name, tensor] : want) {
    if (name.starts_with("grad_") != gradients) continue;
    const Tensor& other = got.at(name);
    double error = 0;
    double size = 0;
    for (Index i = 0; i < tensor.size(); ++i) {
      const double difference = std::abs(other.get(i) - tensor.get(i));
      error = std::isnan(difference) ? INFINITY : std::max(error, difference);
      size = std::max(size, std::abs(tensor.get(i)));
    }
    worst = std::max(worst, error / (1 + size));
  }
  return worst;
}

double allowed_in(DType dtype) {
  const std::map<DType, double> allowed = {
      {DType::float64, 1e-14}, {DType::float32, 4e-6}, {DType::float16, 1e-3}, {DType::bfloat16, 3e-2}};
  return allowed.at(dtype);
}

std::vector<const SelftestKernel*> kernels_starting(std::string_view prefix) {
  std::vector<const SelftestKernel*> found;
  for (const SelftestKernel& kernel : selftest_kernels()) {
    if (kernel.backend.name.starts_with(prefix)) found.push_back(&kernel);
  }
  return found;
}

TEST(AttentionKernels, CorrectOnesAgreeWithTheReference) {
  const auto kernels = kernels_starting("correct/attention-");
  ASSERT_EQ(kernels.size(), 4U);
  for (const SelftestKernel* kernel : kernels) {
    for (const Support& support : kernel->backend.supports) {
      int number = 0;
      for (const auto& [subject, want] : attention_cases()) {
        const Result got = run_directly(kernel->backend, converted(subject, support.dtype));
        EXPECT_LE(std::max(distance(got, want, false), distance(got, want, true)), allowed_in(support.dtype))
            << kernel->backend.name << " in " << name_of(support.dtype) << ", case " << number;
        ++number;
      }
    }
  }
}

// A fault that needs rare values must be right on plain ones, or it would be caught for the wrong reason.
TEST(AttentionKernels, PlainCasesShowExactlyThePlainFaults) {
  const std::set<std::string> rare = {"faulty/attention-mask-after-exp", "faulty/attention-chunk-undeclared"};
  for (const SelftestKernel* kernel : kernels_starting("faulty/attention-")) {
    const Backend& backend = kernel->backend;
    if (backend.supports.front().dtype != DType::float32) continue;
    const bool backward_only = kernel->kind == "Gradient";
    bool shown = false;
    for (const auto& [subject, want] : attention_cases()) {
      const Result got = run_directly(backend, converted(subject, DType::float32));
      shown = distance(got, want, backward_only) > allowed_in(DType::float32);
      if (backward_only) {
        EXPECT_LE(distance(got, want, false), allowed_in(DType::float32)) << backend.name;
      }
      if (shown) break;
    }
    EXPECT_EQ(shown, !rare.contains(backend.name)) << backend.name;
  }
}

}  // namespace
}  // namespace seqparity
