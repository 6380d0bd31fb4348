// Experiments whose faults the bound catches first in `selftest`, each shown to be able to fail by itself.

#include "harness/commands/gate.h"

#include <gtest/gtest.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "core/error.h"
#include "diagnosis/diagnosis.h"
#include "harness/adapters/backends.h"
#include "harness/properties/experiments.h"
#include "layers/all.h"
#include "reports/status.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

/// The reference, with one gradient a little too large.
Backend with_wrong_gradient(double factor) {
  Backend backend = find_backend("reference");
  backend.backward = [right = backend.backward, factor](const Call& call) {
    right(call);
    const Buffer& gradient = call.tensors.at("grad_h0");
    for (Index i = 0; i < element_count(gradient.shape); ++i)
      static_cast<double*>(gradient.data)[i] *= factor;
  };
  return backend;
}

/// Whether the experiment's property holds, with the bound not consulted.
bool holds_alone(const Backend& backend, void (*experiment)(CheckedCase&), const std::string& property) {
  const Case subject = drawn(gru_layer(), DType::float64, {}, {2, 3});
  const KernelWatch watch;
  CheckedCase checked(backend, subject, watch);
  checked.result = checked.first_run.run();
  experiment(checked);
  return checked.outcome.properties.at(property);
}

TEST(Experiments, FiniteDifferencesCatchAWrongGradient) {
  EXPECT_TRUE(holds_alone(with_wrong_gradient(1), experiments::finite_differences, "finite_differences"));
  EXPECT_FALSE(
      holds_alone(with_wrong_gradient(1.001), experiments::finite_differences, "finite_differences"));
}

TEST(Experiments, TheTruthCatchesAWrongGradient) {
  EXPECT_TRUE(holds_alone(with_wrong_gradient(1), experiments::against_truth, "truth"));
  EXPECT_FALSE(holds_alone(with_wrong_gradient(1 + 1e-10), experiments::against_truth, "truth"));
}

TEST(Experiments, DriftMustShowInMoreThanAFewSequences) {
  const auto holds_with = [](Index drifting) {
    constexpr Index kSteps = 50;
    const Case subject = drawn(lstm_layer(), DType::float32, {}, fuzz::Lengths(8, kSteps));
    const Backend backend = find_backend("reference");
    const KernelWatch watch;
    CheckedCase checked(backend, subject, watch);
    checked.result = checked.first_run.run();
    Tensor& hidden = checked.result.at("hidden");
    for (Index at = 0; at < drifting * kSteps * hidden.columns(); ++at) hidden.set(at, hidden.get(at) + 1e-4);
    experiments::drift(checked);
    return checked.outcome.properties.at("drift");
  };
  EXPECT_TRUE(holds_with(1));
  EXPECT_FALSE(holds_with(4));
}

// The backend claims no bits, so only the bound on the further calls can see this.
TEST(Experiments, OtherBatchesAndChunksAreJudged) {
  const Case subject = drawn(gru_layer(), DType::float64, {}, {4, 5, 6});
  Backend backend = find_backend("reference");
  backend.claims.clear();
  const auto holds = [&](void (*experiment)(CheckedCase&)) {
    const KernelWatch watch;
    CheckedCase checked(backend, subject, watch);
    checked.start();
    experiment(checked);
    return checked.outcome.properties.at("other_ways_to_call");
  };
  EXPECT_TRUE(holds(experiments::any_batch));
  EXPECT_TRUE(holds(experiments::chunks));

  backend.forward = [right = backend.forward](const Call& call) {
    right(call);
    const Buffer& hidden = call.tensors.at("hidden");
    if (hidden.shape[0] > 0 && hidden.shape[0] < 15) *static_cast<double*>(hidden.data) += 1e-9;
  };
  EXPECT_FALSE(holds(experiments::any_batch));
  EXPECT_FALSE(holds(experiments::chunks));
}

#ifdef __x86_64__
// std::fegetround() would see neither change.
TEST(Gate, ModesLeftInTheVectorUnitAreFoundAndUndone) {
  const unsigned before = _mm_getcsr();
  for (const auto& [bits, severity] : {std::pair<unsigned, Severity>(_MM_ROUND_DOWN, Severity::failure),
                                       {_MM_FLUSH_ZERO_ON, Severity::warning}}) {
    Backend backend = find_backend("reference");
    backend.forward = [right = backend.forward, mode = bits](const Call& call) {
      right(call);
      _mm_setcsr(_mm_getcsr() | mode);
    };
    const Outcome outcome = perform(backend, drawn(gru_layer(), DType::float32), {}).outcome;
    ASSERT_EQ(outcome.findings.size(), 1U);
    EXPECT_EQ(outcome.findings[0].property, "float_modes_restored");
    EXPECT_EQ(outcome.findings[0].severity, severity);
    EXPECT_EQ(_mm_getcsr() & bits, before & bits);
  }
}
#endif

// One crash that alignment explains must not explain all that follow it.
TEST(Causes, AlignmentIsTestedAgainOnEachCase) {
  Candidate candidate{find_backend("reference")};
  candidate.backend.forward = [right = candidate.backend.forward](const Call& call) {
    if (call.tensors.at("offsets").shape[0] == 3) throw Error("two sequences");
    right(call);
  };
  const auto fits = [&](const fuzz::Lengths& lengths) {
    const auto perform = [&](const Case& subject, const Task& task) {
      return candidate.runner()->ask(subject, task, 1).outcome;
    };
    return still_fits({candidate.backend, perform}, drawn(gru_layer(), DType::float32, {}, lengths),
                      {"needs_alignment"});
  };
  EXPECT_TRUE(fits({1, 2, 3}));
  EXPECT_FALSE(fits({1, 2}));
}

TEST(Gate, ABackendThatDeclinesEverythingIsUndecided) {
  Candidate candidate{find_backend("reference")};
  candidate.backend.declines = [](const Case&) { return "not today"; };
  Report report = start_report("check");
  check(candidate, {.layers = {&outer_product_layer()}, .quick = true}, report);
  EXPECT_EQ(decide(report).exit_code(), 3);
}

TEST(Gate, ABackendThatDeclinesOnlyAnExperimentConforms) {
  Candidate candidate{find_backend("reference")};
  candidate.backend.declines = [](const Case& subject) {
    return subject.property == "isolation" ? std::optional<std::string>("no") : std::nullopt;
  };
  Report report = start_report("check");
  check(candidate, {.layers = {&outer_product_layer()}, .quick = true}, report);
  EXPECT_EQ(decide(report).exit_code(), 0);
}

TEST(Gate, ABackendThatDeclinesEveryBackwardCallIsUndecided) {
  Candidate candidate{find_backend("reference")};
  candidate.backend.declines = [](const Case& subject) {
    return subject.wants_backward() ? std::optional<std::string>("no") : std::nullopt;
  };
  Report report = start_report("check");
  check(candidate, {.layers = {&outer_product_layer()}, .quick = true}, report);
  EXPECT_EQ(decide(report).exit_code(), 3);
}

}  // namespace
}  // namespace seqparity
