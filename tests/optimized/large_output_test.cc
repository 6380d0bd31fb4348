#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <vector>

#include "optimized/cpu/cpu.h"
#include "tests/optimized/on_each_target.h"

// Outputs of 16 MB and more are written past the caches, by other code than small ones.

namespace seqparity::testing {
namespace {

constexpr Index kLarge = 4 << 20;

/// A matrix one element past an aligned address, between two sentinels.
class OddMatrix {
 public:
  OddMatrix(Index rows, Index columns) : values_(rows * columns + 2), view_(&values_[1], rows, columns) {
    float* value = values_.data();
    for (Index i = 0, size = std::ssize(values_); i < size; ++i)
      value[i] = static_cast<float>(i % 1021) / 256 - 2;
  }

  Matrix<float> all() const { return view_; }
  Matrix<float> operator[](std::pair<Index, Index> rows) const {
    return view_.slice(rows.first, rows.second);
  }
  bool operator==(const OddMatrix& other) const {
    return std::memcmp(reinterpret_cast<const char*>(values_.data()), other.values_.data(),
                       values_.size() * sizeof(float)) == 0;
  }

 private:
  std::vector<float> values_;
  Matrix<float> view_;
};

/// `run(rows, output)` must write the same for all rows at once as for a few at a time.
template <class Run>
void expect_same_in_pieces(Index columns, const Run& run) {
  const Index rows = kLarge / columns + 2;
  const OddMatrix pieces(rows, columns);
  for (const auto& piece : {std::pair(Index{0}, rows / 2), std::pair(rows / 2, rows - rows / 2)}) {
    run(piece, pieces[piece]);
  }
  on_each_target([&] {
    if (optimized::current_target().name == "portable") return;  // It has no such code, and is slow.
    const OddMatrix whole(rows, columns);
    run(std::pair(Index{0}, rows), whole.all());
    EXPECT_TRUE(whole == pieces);
  });
}

TEST(LargeOutputs, OfOuterProduct) {
  for (const Index width : {5, 67}) {
    const OddMatrix left(kLarge / width / 9 + 2, 9);
    const OddMatrix right(left.all().rows(), width);
    expect_same_in_pieces(9 * width, [&](auto rows, Matrix<float> output) {
      forward(cpu::kernels<float>(), OuterProduct<float>{left[rows], right[rows], output}, nullptr, {2});
    });
  }
}

TEST(LargeOutputs, OfSeqConcatBackward) {
  constexpr Index kWidth = 37;
  const OddMatrix input(kLarge / kWidth + 2, kWidth);
  const OddMatrix output(input.all().rows(), kWidth);
  expect_same_in_pieces(kWidth, [&](auto rows, Matrix<float> gradient) {
    const std::array<Index, 3> offsets = {0, 1000, rows.second};
    const std::array<Index, 3> empty = {};
    const SeqConcat<float> layer = {.left = input[rows],
                                    .left_offsets = offsets,
                                    .right = {nullptr, 0, kWidth},
                                    .right_offsets = empty,
                                    .activation = Activation::tanh,
                                    .output = output[rows]};
    Saved saved;
    forward(cpu::kernels<float>(), layer, &saved, {2});
    backward(cpu::kernels<float>(), layer, saved, {.output = input[rows], .left = gradient}, {2});
  });
}

TEST(LargeOutputs, OfLstmStepBackward) {
  constexpr Index kWidth = 19;
  const OddMatrix input(kLarge / (4 * kWidth) + 2, 4 * kWidth);
  const OddMatrix c0(input.all().rows(), kWidth), hidden(input.all().rows(), kWidth),
      cell(input.all().rows(), kWidth);
  expect_same_in_pieces(4 * kWidth, [&](auto rows, Matrix<float> gradient) {
    const LstmStep<float> layer = {
        .input = input[rows], .c0 = c0[rows], .hidden = hidden[rows], .cell = cell[rows]};
    Saved saved;
    forward(cpu::kernels<float>(), layer, &saved, {2});
    backward(cpu::kernels<float>(), layer, saved, {.hidden = c0[rows], .input = gradient}, {2});
  });
}

}  // namespace
}  // namespace seqparity::testing
