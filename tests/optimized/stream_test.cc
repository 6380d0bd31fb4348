#include "optimized/cpu/stream.h"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>

#include "optimized/cpu/backends.h"
#include "optimized/cpu/cpu.h"
#include "tests/optimized/on_each_target.h"
#include "tests/optimized/sample_case.h"

namespace seqparity::testing {
namespace {

TEST(Stream, HasTheBitsOfTheBatchKernels) {
  std::vector<Recipe> recipes = {
      {"gru", 3, {9, 0, 150}, 20, 0, "origin_mode=true,activation=relu"},
      {"gru", 2, {30}, 33, 5, "linear_before_reset=true,gate_activation=hard_sigmoid,-bias,-h0"},
      {"lstm", 3, {9, 0, 150}, 19, 3, "gate_activation=hard_sigmoid,gate_activation_alpha=0.3", 6},
      {"lstm", 2, {20}, 7, 0, "-c0", 70},
      {"lstm", 4, {12}, 21, 4, "extreme"},
      {"rnn", 2, {80}, 37, 9},
  };
  for (const Index width : {1, 8, 16, 17, 32, 40, 64, 65, 100}) {
    recipes.push_back({"gru", 2, {21}, width, 7});
    recipes.push_back({"gru", 2, {21}, width, 7, "linear_before_reset=true"});
    recipes.push_back({"lstm", 2, {21}, width, 7});
    recipes.push_back({"lstm", 2, {21}, width, 7, "-peephole"});
  }
  for (const Recipe& recipe : recipes) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      Case subject = sample_case(recipe, dtype);
      subject.inference = true;
      subject.wanted = {"hidden", "final_hidden"};
      if (recipe.layer == "lstm") subject.wanted.emplace_back("final_cell");
      const Result expected = run_directly(cpu::backend(), subject);
      on_each_target([&] {
        for (const auto& [name, tensor] : run_directly(cpu::stream_backend(), subject)) {
          EXPECT_THAT(tensor.values(), ::testing::Pointwise(::testing::Truly([](const auto& pair) {
                                                              const auto [ours, theirs] = pair;
                                                              return std::isnan(ours)
                                                                         ? std::isnan(theirs)
                                                                         : ours == theirs &&
                                                                               std::signbit(ours) ==
                                                                                   std::signbit(theirs);
                                                            }),
                                                            expected.at(name).values()))
              << name << " of " << name_of(recipe, dtype);
        }
      });
    }
  }
}

/// An LSTM from 5 to 20 values under a GRU from 20 to 5.
class StackedStream : public ::testing::Test {
 protected:
  static constexpr Index kSteps = 150;

  Matrix<float> matrix(Index rows, Index columns) {
    std::vector<float>& values = memory_.emplace_back(rows * columns);
    for (float& value : values) value = std::sin(static_cast<float>(++drawn_)) / 2;
    return {values.data(), rows, columns};
  }

  cpu::Stream<float> stacked() const {
    cpu::Stream<float> stream(lstm);
    stream.stack(cpu::Stream(gru));
    return stream;
  }

  static std::vector<float> values(Matrix<const float> rows) {
    return {rows.data(), rows.data() + rows.size()};
  }

  std::deque<std::vector<float>> memory_;
  int drawn_ = 0;
  std::array<Index, 2> offsets = {0, kSteps};
  Lstm<float> lstm = {.offsets = offsets,
                      .input = matrix(kSteps, 5),
                      .input_weight = matrix(5, 80),
                      .weight = matrix(20, 80),
                      .h0 = matrix(1, 20),
                      .c0 = matrix(1, 20),
                      .hidden = matrix(kSteps, 20)};
  Gru<float> gru = {.offsets = offsets,
                    .input = lstm.hidden,
                    .input_weight = matrix(20, 15),
                    .gate_weight = matrix(5, 10),
                    .state_weight = matrix(5, 5),
                    .h0 = matrix(1, 5),
                    .hidden = matrix(kSteps, 5)};
};

TEST_F(StackedStream, IsTheLayersInTurnAndOwnsItsWeights) {
  cpu::Stream<float> stream = stacked();
  forward(cpu::kernels<float>(), lstm);
  forward(cpu::kernels<float>(), gru);
  const std::vector<float> expected = values(gru.hidden), input = values(lstm.input);
  memory_.clear();

  std::vector<float> found;
  for (Index step = 0; step < kSteps; ++step) {
    for (const float value : stream.step(std::span(input).subspan(5 * step, 5))) found.push_back(value);
  }
  EXPECT_EQ(found, expected);
  stream.reset();
  found = input;
  const Matrix<float> in_place(found.data(), kSteps, 5);
  stream.steps(in_place, in_place);
  EXPECT_EQ(found, expected);
}

TEST_F(StackedStream, GoesOnFromASavedState) {
  cpu::Stream<float> stream = stacked(), other = stacked();
  stream.steps(lstm.input, gru.hidden);
  std::vector<float> state(stream.state_size());
  ASSERT_EQ(state.size(), 45);
  stream.save(state);
  EXPECT_EQ(state.back(), gru.hidden(kSteps - 1, 4));
  other.restore(state);
  const Matrix<float> second = matrix(kSteps, 5);
  stream.steps(lstm.input, gru.hidden);
  other.steps(lstm.input, second);
  EXPECT_EQ(values(second), values(gru.hidden));
}

TEST_F(StackedStream, NamesWhatDoesNotFit) {
  const auto refused = [](const char* words) {
    return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words));
  };
  cpu::Stream<float> stream = stacked();
  std::vector<float> four(4);
  EXPECT_THAT([&] { stream.step(four); }, refused("input must be 5, but is 4"));
  EXPECT_THAT([&] { stream.restore(four); }, refused("state must be 45, but is 4"));
  EXPECT_THAT([&] { stream.save(four); }, refused("state must be 45, but is 4"));
  EXPECT_THAT([&] { stream.steps(lstm.input, matrix(3, 5)); }, refused("rows of output must be 150"));
  const Matrix<float> rows = matrix(4, 5);
  EXPECT_THAT([&] { stream.steps(rows.slice(0, 3), rows.slice(1, 3)); }, refused("overlaps"));
  EXPECT_NO_THROW(stream.steps(rows.slice(0, 2), rows.slice(2, 2)));
  EXPECT_THAT([&] { stream.steps(rows.slice(2, -1), rows.slice(2, -1)); }, refused("negative"));
  EXPECT_THAT([&] { stream.stack(cpu::Stream(gru)); }, refused("above must be 5, but is 20"));
  EXPECT_THAT([&] { cpu::Stream(Lstm<float>{}).reset(); }, refused("weight"));
  lstm.h0 = matrix(2, 20);
  EXPECT_THAT([&] { stacked(); }, refused("h0"));
  lstm.h0 = {};
  gru.activation = Activation::softsign;
  EXPECT_THAT([&] { stacked(); }, refused("softsign"));
  lstm.reverse = true;
  EXPECT_THAT([&] { stacked(); }, refused("reverse must be false"));
}

}  // namespace
}  // namespace seqparity::testing
