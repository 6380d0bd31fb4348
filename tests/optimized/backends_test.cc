#include "optimized/cpu/backends.h"

#include <gmock/gmock.h>

#include <thread>

#include "optimized/cpu/cpu.h"
#include "optimized/cpu/threads.h"
#include "reference/backend.h"
#include "reference/reference.h"
#include "tests/optimized/comparison.h"
#include "tests/optimized/hash_cases.h"
#include "tests/optimized/on_each_target.h"

// The gate judges both backends on the default target. These tests add the other targets, and the batches
// that are large enough for every way of sharing work among threads.

namespace seqparity::testing {
namespace {

const std::vector<Recipe>& threaded_recipes() {
  static const std::vector<Recipe> recipes = {
      // Whole sequences, with more of them than slots; weight gradients by chunks.
      {"gru", 700, {3, 1, 0, 2}, 10, 4, "accumulate"},
      {"lstm", 700, {3, 1, 0, 2}, 8, 0, "reverse=true"},
      // Whole sequences; weight gradients by columns.
      {"gru", 12, {30, 11, 27}, 70, 0, "linear_before_reset=true"},
      // Columns, for want of sequences.
      {"gru", 2, {12, 3}, 150, 7},
      {"gru", 1, {9}, 128, 0, "linear_before_reset=true,reverse=true"},
      {"lstm", 1, {9}, 141, 5, "accumulate"},
      // On enough threads, teams that hand a sequence to each other.
      {"gru", 3, {9, 8, 7}, 128},
      // Columns, because of the size of the weights.
      {"lstm", 5, {2, 3}, 257},
      // rnn: whole sequences, columns, and teams.
      {"rnn", 1500, {3, 1, 0, 2}, 10, 4, "accumulate"},
      {"rnn", 1, {30}, 141, 5, "reverse=true,activation=hard_sigmoid"},
      {"rnn", 3, {29, 28, 27}, 128},
      // A projection: whole sequences; columns, with too few for every member and with more than the cell;
      // teams.
      {"lstm", 700, {3, 1, 0, 2}, 8, 0, "reverse=true", 5},
      {"lstm", 1, {40}, 141, 5, "accumulate", 3},
      {"lstm", 1, {9}, 130, 0, "gate_activation=hard_sigmoid", 201},
      {"lstm", 3, {19, 18, 17}, 128, 0, "", 70},
      {"lstm_step", 600, {}, 21},
      {"outer_product", 50, {}, 37, 29},
      {"seq_concat", 90, {9, 0, 14}, 41, 0, "activation=softmax"},
      {"seq_concat", 90, {900, 0, 14}, 1, 0, "activation=sequence_softmax"},
  };
  return recipes;
}

TEST(Backends, AgreeWithTheReference) {
  for (const std::vector<Recipe>* recipes : {&hash_recipes(), &extra_hash_recipes(), &threaded_recipes()}) {
    for (const Recipe& recipe : *recipes) {
      SCOPED_TRACE(name_of(recipe, DType::float64));
      Case subject = sample_case(recipe, DType::float64);
      const Result want = run_directly(reference::backend(), subject);
      for (const int threads : {1, 3}) {
        subject.threads = threads;
        expect_close(run_directly(cpu::backend(), subject), want);
        on_each_target([&] { expect_close(run_directly(openblas::backend(), subject), want); });
      }
    }
  }
}

TEST(Backends, DeclareWhatTheExtraRecipesNeed) {
  for (const Backend& backend : {cpu::backend(), openblas::backend()}) {
    for (const Recipe& recipe : extra_hash_recipes()) {
      for (const DType dtype : {DType::float32, DType::float64})
        EXPECT_EQ(backend.reason_to_skip(sample_case(recipe, dtype)), std::nullopt) << name_of(recipe, dtype);
    }
    for (const char* words : {"clip=1", "activation=elu", "input_forget=true"})
      EXPECT_TRUE(backend.reason_to_skip(sample_case({"lstm", 1, {1}, 1, 0, words}, DType::float32)))
          << words;
  }
}

TEST(Backends, TypedCallsPassOnTheExtras) {
  for (const Recipe& recipe : extra_hash_recipes()) {
    SCOPED_TRACE(name_of(recipe, DType::float64));
    const Case subject = sample_case(recipe, DType::float64);
    const Result want = run_directly(reference::backend(), subject);
    EXPECT_EQ(hash_of(run_directly(called_by_type(reference::kernels<double>()), subject)), hash_of(want));
    expect_close(run_directly(called_by_type(cpu::kernels<double>()), subject), want);
  }
}

TEST(Cpu, HasTheKeptHashesOnEveryTarget) {
  on_each_target([] { EXPECT_THAT(hash_mismatches(cpu::backend()), ::testing::IsEmpty()); });
}

TEST(Cpu, HashesTellAnotherOrderOfSummation) {
  EXPECT_GT(hash_mismatches(reference::backend()).size(),
            hash_recipes().size() + extra_hash_recipes().size());
}

TEST(Cpu, HasTheSameBitsOnEveryTargetAtAnyThreadCount) {
  const int processors = optimized::processor_count();
  optimized::assume_processor_count(5);
  for (const Recipe& recipe : threaded_recipes()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      Case subject = sample_case(recipe, dtype);
      const Result want = run_directly(cpu::backend(), subject);
      on_each_target([&] {
        for (const int threads : {2, 5}) {
          subject.threads = threads;
          EXPECT_TRUE(run_directly(cpu::backend(), subject) == want)
              << name_of(recipe, dtype) << " on " << threads;
        }
      });
    }
  }
  optimized::assume_processor_count(processors);
}

TEST(Backends, ServeSeveralCallersAtOnce) {
  for (const Backend& backend : {cpu::backend(), openblas::backend()}) {
    std::vector<Case> cases;
    std::vector<Result> alone;
    for (const Recipe& recipe : threaded_recipes()) {
      cases.push_back(sample_case(recipe, DType::float32));
      cases.back().threads = 2;
      alone.push_back(run_directly(backend, cases.back()));
    }
    std::vector<std::jthread> callers(3);
    for (std::size_t first = 0; first < callers.size(); ++first) {
      callers[first] = std::jthread([&, first] {
        for (std::size_t i = first; i < first + cases.size(); ++i) {
          EXPECT_TRUE(run_directly(backend, cases[i % cases.size()]) == alone[i % cases.size()])
              << backend.name;
        }
      });
    }
  }
}

}  // namespace
}  // namespace seqparity::testing
