#include "selftest/kernels/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "core/text.h"
#include "layers/all.h"
#include "layers/network.h"
#include "reference/backend.h"
#include "selftest/kernels/engine/rounding.h"

namespace seqparity {
namespace {

constexpr int kVariants = 16;

/// A small case. The variants cover the flags, the optional inputs, accumulation and an empty batch.
Case hand_made_case(const Layer& layer, DType dtype, int variant) {
  std::mt19937 random(variant);
  const auto coin = [&] { return random() % 2 == 0; };
  const auto filled = [&](const Shape& shape) {
    Tensor tensor(dtype, shape);
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(random()) * 0x1p-32 - 0.5);
    return tensor;
  };
  Case subject(layer, dtype);
  for (const AttributeSpec& spec : layer.attributes) {
    if (spec.choices.size() == 2) subject.attributes.choose(spec.name, coin() ? 1 : 0);
  }
  if (&layer == &seq_concat_layer()) {
    subject.attributes.activation = static_cast<Activation>(variant % 13);  // Those defined everywhere.
  } else if (variant % 4 == 1 && layer.find_attribute("activation") != nullptr) {
    subject.attributes.activation = Activation::sigmoid;
  }
  subject.accumulate = variant % 3 == 2;
  subject.threads = 1 + variant % 2;

  const bool empty = variant == kVariants - 1;
  const std::vector<Index> offsets = empty ? std::vector<Index>{0} : std::vector<Index>{0, 2, 2, 6, 9, 11};
  const std::vector<Index> right = empty ? std::vector<Index>{0} : std::vector<Index>{0, 1, 4, 4, 6, 7};
  Sizes sizes;
  sizes['N'] = sizes['B'] = std::ssize(offsets) - 1;
  sizes['T'] = sizes['L'] = offsets.back();
  sizes['R'] = right.back();
  sizes['D'] = variant == static_cast<int>(Activation::sequence_softmax) ? 1 : 9;
  sizes['M'] = 3;
  sizes['K'] = 7;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.returned() || spec.extra || !subject.allows(spec)) continue;
    if (spec.name == layer.stream_state && (subject.attributes.reverse || coin())) continue;
    if (spec.role == Role::input && spec.optional && coin()) continue;
    if (spec.content == Content::input_weight) sizes['I'] = 5;
    subject.tensors[spec.name] = spec.integer()
                                     ? Tensor::of_indices(spec.name == "right_offsets" ? right : offsets)
                                     : filled(layer.shape_of(spec, sizes));
  }
  for (const TensorSpec& spec : layer.tensors) {
    if (!spec.returned() || !subject.allows(spec)) continue;
    subject.wanted.push_back(spec.name);
    if (subject.accumulate && spec.role == Role::gradient) {
      subject.initial[spec.name] = filled(layer.shape_of(spec, sizes));
    }
  }
  return subject;
}

/// The largest distance from the float64 reference, relative to 1 plus the size. NaN counts as infinite.
double error_of(const Backend& backend, const Support& support, int variant) {
  Case subject = hand_made_case(*support.layer, support.dtype, variant);
  std::erase_if(subject.wanted, [&](const std::string& name) {
    return contains(support.withheld, name) || (!support.backward && name.starts_with("grad_"));
  });
  const Result got = run_directly(backend, subject);

  subject.dtype = DType::float64;
  for (Tensors* tensors : {&subject.tensors, &subject.initial}) {
    for (auto& [name, tensor] : *tensors) {
      if (tensor.dtype() != DType::int64) tensor = tensor.converted(DType::float64);
    }
  }
  double worst = 0;
  for (const auto& [name, want] : run_directly(reference::backend(), subject)) {
    const Tensor& tensor = got.at(name);
    for (Index i = 0; i < want.size(); ++i) {
      const double error = std::abs(tensor.get(i) - want.get(i)) / (1 + std::abs(want.get(i)));
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

double tolerance_of(const Support& support) {
  if (support.dtype == DType::bfloat16) return 3e-2;
  if (support.dtype == DType::float16 || support.contract == "tf32") return 4e-3;
  return support.dtype == DType::float64 ? 4e-15 : 2e-6;
}

/// attention_test.cc runs those.
bool is_attention(const SelftestKernel& kernel) {
  return kernel.backend.supports.front().layer == &linear_attention_layer();
}

const Backend& kernel_named(std::string_view name) {
  for (const SelftestKernel& kernel : selftest_kernels()) {
    if (kernel.backend.name == name) return kernel.backend;
  }
  throw std::out_of_range(std::string(name));
}

TEST(SelftestKernels, NamesAreUniqueAndTellTheVerdict) {
  std::set<std::string> names;
  for (const SelftestKernel& kernel : selftest_kernels()) {
    const std::string& name = kernel.backend.name;
    EXPECT_TRUE(names.insert(name).second) << name;
    EXPECT_TRUE(name.starts_with(kernel.expect == SelftestKernel::Expect::pass ? "correct/" : "faulty/"))
        << name;
  }
}

TEST(SelftestKernels, FaultsCoverEveryKindAndLayer) {
  std::set<std::string> kinds;
  std::set<const Layer*> layers;
  for (const SelftestKernel& kernel : selftest_kernels()) {
    if (kernel.expect != SelftestKernel::Expect::fail) continue;
    kinds.insert(kernel.kind);
    ASSERT_EQ(kernel.backend.supports.size(), 1U);
    layers.insert(kernel.backend.supports.front().layer);
  }
  EXPECT_EQ(kinds,
            (std::set<std::string>{"Empty input", "Reverse", "State routing", "Convention", "Bias, peephole",
                                   "Width", "Activation", "Precision", "Gradient", "Stale memory",
                                   "Between calls", "Order of work", "Concat, outer product",
                                   "Index overflow", "Extras", "Other", "Wiring", "Dropout", "Chunks"}));
  EXPECT_EQ(layers.size(), all_layers().size());
}

TEST(SelftestKernels, CausesNameTensorsAndAttributesOfTheLayer) {
  for (const SelftestKernel& kernel : selftest_kernels()) {
    const Layer& layer = *kernel.backend.supports.front().layer;
    for (const std::string& cause : kernel.causes) {
      const std::vector<std::string> parts = split(cause, ':');
      if (parts.size() == 1 || parts[0] == "contract" || parts[0] == "formula" || parts[0] == "narrow")
        continue;
      const bool is_attribute = layer.find_attribute(parts[1]) != nullptr;
      const bool is_tensor = layer.find_tensor(without_part(parts[1])) != nullptr;
      EXPECT_TRUE(parts[0] == "attribute" ? is_attribute
                                          : is_tensor || (parts[0] == "backward_mishandles" && is_attribute))
          << kernel.backend.name << ": " << cause;
    }
  }
}

TEST(SelftestKernels, CorrectKernelsAgreeWithTheReference) {
  for (const SelftestKernel& kernel : selftest_kernels()) {
    if (kernel.expect != SelftestKernel::Expect::pass || is_attention(kernel)) continue;
    for (const Support& support : kernel.backend.supports) {
      for (int variant = 0; variant < kVariants; ++variant) {
        EXPECT_LE(error_of(kernel.backend, support, variant), tolerance_of(support))
            << kernel.backend.name << " on " << support.layer->name << ", variant " << variant;
      }
    }
  }
}

// A fault that needs a rare case must be right on plain ones, or it would be caught for the wrong reason.
TEST(SelftestKernels, PlainCasesShowExactlyThePlainFaults) {
  const std::set<std::string> crash = {
      "empty-reads-last-row",       "reads-past-input", "reads-before-hidden",    "writes-past-output",
      "rounding-mode-left-changed", "refuses-no-rows",  "hangs-with-idle-threads"};
  // Whether these show depends on the addresses that the allocator gives.
  const std::set<std::string> by_address = {"aligned-loads", "one-pointer-speaks-for-all",
                                            "packed-weights-stale"};
  const std::set<std::string> rare = {"concat-gradient-misrouted",
                                      "tanh-overflows",
                                      "slope-overflows",
                                      "softmax-overflows",
                                      "tanh-rational",
                                      "sigmoid-clamped",
                                      "cell-clipped",
                                      "softrelu-clamped",
                                      "bfloat16-accumulator",
                                      "bfloat16-truncates",
                                      "float16-state-in-bfloat16",
                                      "gradients-not-cleared",
                                      "saved-gates-destroyed",
                                      "relu-slope-at-zero",
                                      "concat-relu-slope-at-zero",
                                      "first-128-columns-only",
                                      "product-drops-remainder",
                                      "output-scaled-by-zero",
                                      "gradient-scaled-by-zero",
                                      "bias-added-in-place",
                                      "upstream-used-as-scratch",
                                      "sums-split-by-thread",
                                      "single-sequence-path",
                                      "inference-uses-fma",
                                      "atomic-sums",
                                      "fused-backward-path",
                                      "chunks-lose-digits",
                                      "relu-drops-nan",
                                      "tanh-drops-nan",
                                      "mask-spreads-nan",
                                      "one-workspace-for-all",
                                      "input-product-stops-at-256",
                                      "first-state-speaks-for-all",
                                      "weight-known-by-its-ends",
                                      "plan-cached-by-shape",
                                      "bfloat16-gate-slope",
                                      "state-activation-ignored"};
  for (const SelftestKernel& kernel : selftest_kernels()) {
    const std::string name = split(kernel.backend.name, '/').back();
    if (kernel.expect == SelftestKernel::Expect::pass || crash.contains(name) || by_address.contains(name) ||
        is_attention(kernel))
      continue;
    const Support& support = kernel.backend.supports.front();
    double worst = 0;
    for (int variant = 0; variant < kVariants; ++variant) {
      worst = std::max(worst, error_of(kernel.backend, support, variant));
    }
    const bool plain = kernel.expect == SelftestKernel::Expect::fail && kernel.needs_more.empty() &&
                       !rare.contains(name) && kernel.kind != "Extras" && !support.limits.takes_networks();
    EXPECT_EQ(worst > tolerance_of(support), plain) << name << " is off by " << worst;
  }
}

TEST(SelftestKernels, FlushToZeroEndsWithTheCall) {
  Case subject(outer_product_layer(), DType::float32);
  subject.tensors["left"] = subject.tensors["right"] = Tensor(DType::float32, {1, 1}, {0x1p-70});
#if defined(__x86_64__) || defined(__aarch64__)
  EXPECT_EQ(run_directly(kernel_named("correct/flush-to-zero"), subject).at("output").get(0), 0);
#endif
  EXPECT_EQ(run_directly(kernel_named("correct/split-k"), subject).at("output").get(0), 0x1p-140);
}

TEST(SelftestKernels, QuickRoundingMatchesTheTensorTypes) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    // Ties of both types, and the floats next to them.
    for (std::uint32_t high = 0; high < (1U << 20); ++high) {
      const auto value = std::bit_cast<float>((high << 12) + high % 3 - 1);
      if (std::isnan(value)) continue;
      ASSERT_EQ(selftest::narrowed(dtype, value), round_to(dtype, value)) << value;
    }
  }
}

}  // namespace
}  // namespace seqparity
