#include <gmock/gmock.h>

#include <limits>

#include "core/text.h"
#include "optimized/cpu/backends.h"
#include "optimized/cpu/cpu.h"
#include "optimized/cpu/openblas.h"
#include "reference/backend.h"
#include "reference/reference.h"
#include "tests/optimized/comparison.h"
#include "tests/optimized/hash_cases.h"
#include "tests/optimized/on_each_target.h"

namespace seqparity::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Large enough for five threads, which then share sequences, heads, or the columns of one state.
const std::vector<Recipe>& shared_attention_recipes() {
  static const std::vector<Recipe> recipes = {
      {"linear_attention", 9, {40, 0, 3, 1}, 20, 35, "key_heads=2,values_per_key=2,normalize=true"},
      {"linear_attention", 1, {35}, 33, 300, "queries_per_key=2,decay_per_key=true,accumulate"},
      {"linear_attention", 2, {1, 0}, 130, 320, "key_heads=3"},
  };
  return recipes;
}

TEST(LinearAttention, AgreesWithItsEquations) {
  for (const std::vector<Recipe>* recipes : {&attention_recipes(), &shared_attention_recipes()}) {
    for (const Recipe& recipe : *recipes) {
      SCOPED_TRACE(name_of(recipe, DType::float64));
      const Case subject = sample_case(recipe, DType::float64);
      const Result want = run_directly(reference::backend(), subject);
      expect_close(run_directly(called_by_type(cpu::kernels<double>()), subject), want);
      if (recipes != &attention_recipes()) continue;
      EXPECT_EQ(hash_of(run_directly(called_by_type(reference::kernels<double>()), subject)), hash_of(want));
    }
  }
}

TEST(LinearAttention, IsDeclaredByCpuAndNotByOpenblas) {
  for (const Recipe& recipe : attention_recipes()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Case subject = sample_case(recipe, dtype);
      EXPECT_EQ(cpu::backend().reason_to_skip(subject), std::nullopt) << name_of(recipe, dtype);
      EXPECT_TRUE(openblas::backend().reason_to_skip(subject));
    }
  }
}

TEST(LinearAttention, HasTheSameBitsOnEveryTargetAtAnyThreadCount) {
  for (const Recipe& recipe : shared_attention_recipes()) {
    Case subject = sample_case(recipe, DType::float32);
    const Result want = run_directly(cpu::backend(), subject);
    on_each_target([&] {
      for (const int threads : {2, 5}) {
        subject.threads = threads;
        EXPECT_TRUE(run_directly(cpu::backend(), subject) == want) << recipe.words << " on " << threads;
      }
    });
  }
}

/// Runs the one sequence of a case in calls of `steps` steps, with one state that they update in place.
Result in_pieces(const Kernels<float>& kernels, const Case& subject, Index steps) {
  Tensors memory;
  const auto whole = bound_to<LinearAttention<float>>(
      make_call(subject, false, [&](const TensorSpec& spec, const Shape& shape, const Tensor* given) {
        memory[spec.name] = given ? *given : Tensor(DType::float32, shape);
        return static_cast<void*>(memory[spec.name].bytes().data());
      }));
  std::copy_n(whole.initial_state.data(), whole.initial_state.size(), whole.final_state.data());
  const auto run = [&](Index first, Index count) {
    const std::array<Index, 2> offsets = {0, count};
    LinearAttention<float> piece = whole;
    piece.offsets = offsets;
    for (Matrix<const float>* rows : {&piece.key, &piece.query, &piece.value, &piece.decay, &piece.beta})
      *rows = rows->slice(first, count);
    piece.output = piece.output.slice(first, count);
    piece.initial_state = piece.final_state;
    forward(kernels, piece);
  };
  run(0, 0);
  for (Index first = 0; first < whole.key.rows(); first += steps)
    run(first, std::min(steps, whole.key.rows() - first));
  return {{"output", memory["output"]}, {"final_state", memory["final_state"]}};
}

TEST(LinearAttention, DecodesInPlaceWithTheBitsOfPrefill) {
  for (const char* words :
       {"key_heads=2,values_per_key=2,normalize=true", "queries_per_key=3,decay_per_key=true",
        "-beta,queries_per_key=2", "-decay", "-decay,-beta"}) {
    for (const Index values : {64, 70}) {
      SCOPED_TRACE(text(words, " with V = ", values));
      Case subject = sample_case({"linear_attention", 1, {35}, 19, values, words}, DType::float32);
      subject.wanted = {"output", "final_state"};
      const Result want = run_directly(cpu::backend(), subject);
      on_each_target([&] {
        for (const Index steps : {1, 2, 17})
          EXPECT_TRUE(in_pieces(cpu::kernels<float>(), subject, steps) == want) << steps;
      });
      EXPECT_TRUE(in_pieces(reference::kernels<float>(), subject, 17) ==
                  run_directly(reference::backend(), subject));
    }
  }
}

/// One step that writes nothing to a state of 1 by 2.
class OneAttentionStep : public ::testing::Test {
 protected:
  std::array<Index, 2> offsets = {0, 1};
  std::array<float, 2> zeros = {}, output = {};
  std::array<float, 3> state = {1, 1, 1};
  float decay = 0;
  LinearAttention<float> layer = {.offsets = offsets,
                                  .key = {zeros.data(), 1, 1},
                                  .query = {zeros.data(), 1, 1},
                                  .value = {zeros.data(), 1, 2},
                                  .decay = {&decay, 1, 1},
                                  .initial_state = {state.data(), 1, 2},
                                  .output = {output.data(), 1, 2},
                                  .final_state = {state.data(), 1, 2}};

  float factor_of(float log_decay) {
    decay = log_decay;
    state[0] = 1;
    forward(cpu::kernels<float>(), layer);
    return state[0];
  }
};

TEST_F(OneAttentionStep, KeepsAllOrNothingExactly) {
  on_each_target([&] {
    EXPECT_EQ(factor_of(0), 1);
    for (const float reset : {-104.0F, -128.0F, -1e4F, -std::numeric_limits<float>::infinity()})
      EXPECT_EQ(factor_of(reset), 0);
    EXPECT_EQ(factor_of(-100), static_cast<float>(std::exp(-100.0)));  // A subnormal.
  });
}

TEST_F(OneAttentionStep, RefusesEveryOtherOverlap) {
  const auto refusal = [](const char* words) { return ThrowsMessage<Error>(HasSubstr(words)); };
  Saved saved;
  EXPECT_THAT([&] { forward(cpu::kernels<float>(), layer, &saved); },
              refusal("final_state overlaps initial_state"));
  layer.final_state = {state.data() + 1, 1, 2};
  EXPECT_THAT([&] { forward(cpu::kernels<float>(), layer); }, refusal("final_state overlaps initial_state"));
  layer.final_state = {};
  layer.output = {state.data(), 1, 2};
  EXPECT_THAT([&] { forward(cpu::kernels<float>(), layer); }, refusal("output overlaps initial_state"));
}

TEST_F(OneAttentionStep, RefusesBadAttributesAndWhatABackendLacks) {
  const auto refuses = [&](const Kernels<float>& kernels, const char* words) {
    EXPECT_THAT([&] { forward(kernels, layer); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refuses(openblas::kernels<float>(), "does not have the layer");
  layer.scale = 2;
  refuses({.linear_attention = cpu::kernels<float>().linear_attention}, "this backend has no scale");
  layer.key_heads = 0;
  refuses(cpu::kernels<float>(), "key_heads");
  layer.key_heads = 2;
  refuses(cpu::kernels<float>(), "needs at least 2");
}

}  // namespace
}  // namespace seqparity::testing
