// The benchmark's padding, with our kernels in the place of cuDNN.

#include <gmock/gmock.h>

#include <cmath>

#include "bench/gpu/contender.h"

namespace seqparity::bench {
namespace {

std::vector<float> waves(Index count) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(std::sin(i + count));
  return values;
}

TEST(Benchmark, PaddingGivesEqualLengthsAndChangesNoResult) {
  const gpu::StreamLease stream = gpu::new_stream();
  for (const bool is_lstm : {false, true}) {
    Problem problem{is_lstm, 3, {0, 2, 7, 8}};
    problem.input = waves(problem.rows());
    problem.input_weight = waves(problem.gates() * 3);
    problem.weight = waves(problem.gates() * 3 * 3);
    problem.upstream = waves(problem.rows() * 3);

    const auto on_ragged = ours(stream, problem, gpu::Method::cuda);
    const auto on_padded = padded(problem, [&](const Problem& equal) {
      EXPECT_THAT(equal.offsets, ::testing::ElementsAre(0, 5, 10, 15));
      return ours(stream, equal, gpu::Method::cuda);
    });
    on_ragged->enqueue(true);
    on_padded->enqueue(true);
    EXPECT_EQ(on_padded->hidden(), on_ragged->hidden());
    EXPECT_THAT(on_padded->weight_gradient(),
                ::testing::Pointwise(::testing::FloatNear(1e-5F), on_ragged->weight_gradient()));
  }
}

}  // namespace
}  // namespace seqparity::bench
