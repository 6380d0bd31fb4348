// The gate's properties on cases that RapidCheck draws and shrinks, for each backend that needs no device.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/cut.h"
#include "fuzz/generate.h"
#include "harness/adapters/backends.h"
#include "harness/worker/task.h"

namespace seqparity {
namespace {

class RapidCheckSource final : public fuzz::Source {
 public:
  Index below(Index count) override {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Index>(0, count));
  }
};

Case any_case(const fuzz::CaseRequest& request = {},
              const std::vector<DType>& types = {DType::float32, DType::float64}) {
  RapidCheckSource source;
  const Layer* layer = source.pick(all_layers());
  const DType dtype = source.pick(types);
  return fuzz::generate(*layer, dtype, request, source);
}

/// Checks that nothing is found, and that `property` was really put to the test.
void expect_holds(const std::string& property, const std::function<Case()>& draw) {
  for (const char* name : {"reference", "openblas", "cpu"}) {
    const Backend backend = find_backend(name);
    int tested = 0;
    EXPECT_TRUE(rc::check(text(name, ": ", property), [&] {
      const Case subject = draw();
      const Outcome outcome = perform(backend, subject, {}).outcome;
      RC_LOG() << subject.layer->name << ", " << fuzz::summary_of(subject) << '\n';
      if (!outcome.findings.empty()) RC_FAIL(outcome.findings.front().message);
      tested += outcome.properties.contains(property) ? 1 : 0;
    }));
    EXPECT_GT(tested, 20) << name;
  }
}

void expect_experiment_holds(const std::string& property,
                             const std::map<std::string, std::string>& classes = {}) {
  expect_holds(property, [&] { return any_case({.classes = classes, .property = property}); });
}

TEST(Backends, StayInsideTheBound) {
  expect_holds("backward_bound", [] { return any_case(); });
}

// Catches overflowing and coarse activations.
TEST(Backends, StayInsideTheBoundOnHardValues) {
  expect_holds("forward_bound", [] {
    return any_case(
        {{{"data", *rc::gen::element<std::string>("landmarks", "kinks", "huge", "subnormal", "special")}}});
  });
}

TEST(Backends, AgreeWithTheTruth) {
  expect_experiment_holds("truth", {{"width", "2"}, {"layout", "one_sequence"}});
}

TEST(Backends, HaveGradientsThatAreDerivatives) {
  expect_holds("finite_differences", [] {
    return any_case({.classes = {{"width", "3"}, {"layout", "one_sequence"}},
                     .property = "finite_differences",
                     .contractive = true},
                    {DType::float64});
  });
}

// Catch state that leaks across a boundary.
TEST(Backends, KeepSequencesApart) { expect_experiment_holds("isolation"); }
TEST(Backends, KeepANanInItsSequence) { expect_experiment_holds("nan_propagation"); }

// Catch stale caches and scratch memory.
TEST(Backends, ForgetEarlierCalls) { expect_experiment_holds("repeated_calls"); }
TEST(Backends, SeeWeightsChangedInPlace) { expect_experiment_holds("weights_in_place"); }
TEST(Backends, CanRunBackwardTwice) { expect_experiment_holds("backward_twice"); }

// Catches gradients that are misrouted when another is omitted.
TEST(Backends, GiveAnySubsetOfGradients) { expect_experiment_holds("gradient_subsets"); }

TEST(Cutting, APartOfACaseHasThatPartOfItsResult) {
  const Backend backend = find_backend("reference");
  EXPECT_TRUE(rc::check([&] {
    const Case subject = any_case({{{"state", "absent"}, {"wanted", "default"}}});
    std::vector<fuzz::Piece> pieces = fuzz::pieces_of(subject);
    RapidCheckSource source;
    source.shuffle(pieces);
    pieces.resize(source.between(0, std::ssize(pieces)));
    const Result whole = run_directly(backend, subject);
    for (const auto& [name, tensor] : run_directly(backend, fuzz::cut(subject, pieces))) {
      const TensorSpec& spec = subject.layer->tensor(name);
      RC_ASSERT(spec.rows == Rows::shared || tensor == fuzz::cut(subject, spec, whole.at(name), pieces));
    }
  }));
}

}  // namespace
}  // namespace seqparity
