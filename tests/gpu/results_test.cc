// What the kernels compute. These tests run emulated under ctest, and on a device in the bundle.

#include <gmock/gmock.h>

#include <cmath>

#include "optimized/cpu/backends.h"
#include "optimized/gpu/backends.h"
#include "tests/gpu/device_case.h"
#include "tests/gpu/recipes.h"

namespace seqparity::testing {
namespace {

using gpu::Method;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The largest difference within any tensor, over that tensor's largest value. Infinite for a NaN.
double distance(const Result& got, const Result& want) {
  double worst = 0;
  for (const auto& [name, tensor] : want) {
    const std::vector<double> wanted = tensor.values();
    const std::vector<double> found = got.at(name).values();
    double scale = 1e-30;
    for (const double value : wanted) scale = std::max(scale, std::abs(value));
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double difference = std::abs(found.at(i) - wanted[i]) / scale;
      worst = std::isnan(difference) ? INFINITY : std::max(worst, difference);
    }
  }
  return worst;
}

TEST(Bits, CudaHasTheHashesOfCpu) {
  const Backend cuda = linked_backend(Method::cuda);
  const Backend cpu = cpu::backend();
  for (const Recipe& recipe : gpu_recipes()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Case subject = sample_case(recipe, dtype);
      EXPECT_EQ(hash_of(run_directly(cuda, subject)), hash_of(run_directly(cpu, subject)))
          << name_of(recipe, dtype);
    }
  }
}

// The gate gives the verdict on cuBLAS. This takes its paths under the sanitizers in little time.
TEST(Cublas, IsNearCpu) {
  const Backend cublas = linked_backend(Method::cublas);
  const Backend cpu = cpu::backend();
  for (const Recipe& recipe : gpu_recipes()) {
    if (recipe.words.find("extreme") != std::string::npos) continue;
    const Case subject = sample_case(recipe, DType::float64);
    EXPECT_LT(distance(run_directly(cublas, subject), run_directly(cpu, subject)), 1e-10)
        << name_of(recipe, DType::float64);
  }
}

TEST(Cublas, DoesNotUseTf32Unasked) {
  const Case subject = sample_case({"lstm", 32, {3}, 128}, DType::float32);
  EXPECT_LT(
      distance(run_directly(linked_backend(Method::cublas), subject), run_directly(cpu::backend(), subject)),
      2e-5);
}

/// Too wide to be resident on any device, and long enough for a graph.
const Recipe kStepwise = {"gru", 2, {4, 2}, 204};

class Library : public ::testing::TestWithParam<Method> {
 protected:
  static void expect_right(DeviceCase<Gru<float>>& gru) {
    const Result want = run_directly(cpu::backend(), gru.subject);
    EXPECT_LE(distance(gru.results(), want), GetParam() == Method::cuda ? 0 : 2e-5);
  }

  const gpu::StreamLease stream = gpu::new_stream();
};

// Catches a graph that keeps old values, or that is replayed for other offsets of the same shape.
TEST_P(Library, ReplayedGraphsSeeNewValuesAndOffsets) {
  const gpu::Context context(GetParam(), *stream);
  DeviceCase<Gru<float>> gru(stream, kStepwise);
  for (int round = 0; round < 6; ++round) {
    if (round >= 4) gru.subject.tensors.at("offsets").set(1, round == 4 ? 2 : 1);
    gru.change_input();
    gru.enqueue(context);
    expect_right(gru);
  }
}

TEST_P(Library, RunsOnTheDefaultStream) {
  const gpu::Context context(GetParam());
  DeviceCase<Gru<float>> gru(std::make_shared<gpu::Stream>(nullptr), kStepwise);
  for (int round = 0; round < 3; ++round) {
    gru.refresh();
    gru.enqueue(context);
  }
  expect_right(gru);
}

TEST_P(Library, CanBeCapturedByTheCallerOnceWarm) {
  const gpu::Context context(GetParam(), *stream);
  DeviceCase<Gru<float>> gru(stream, kStepwise);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(*stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  EXPECT_THAT([&] { gru.enqueue(context); }, ThrowsMessage<Error>(HasSubstr("cannot grow")));
  ASSERT_EQ(cudaStreamEndCapture(*stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);

  gru.enqueue(context);
  ASSERT_EQ(cudaStreamBeginCapture(*stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  gru.enqueue(context);
  ASSERT_EQ(cudaStreamEndCapture(*stream, &graph), cudaSuccess);
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  gru.change_input();
  ASSERT_EQ(cudaGraphLaunch(executable, *stream), cudaSuccess);
  expect_right(gru);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_P(Library, LetsASavedEndDuringACapture) {
  const gpu::StreamLease other_stream = gpu::new_stream();
  const gpu::Context context(GetParam(), *stream);
  const gpu::Context other_context(GetParam(), *other_stream);
  DeviceCase<Gru<float>> gru(stream, {"gru", 2, {3}, 4});
  const auto saved_by = [&](const gpu::Context& maker) {
    gru.results();
    Saved saved;
    forward(maker.kernels<float>(), gru.layer, &saved);
    return saved;
  };
  // Of another stream, of a context that is gone, and of the stream that is captured.
  std::vector<Saved> all;
  all.push_back(saved_by(other_context));
  ASSERT_EQ(cudaStreamSynchronize(*other_stream), cudaSuccess);
  all.push_back(saved_by(gpu::Context(GetParam(), *stream)));
  all.push_back(saved_by(context));

  for (Saved& saved : all) {
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(*stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    saved = {};
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    EXPECT_EQ(cudaStreamEndCapture(*stream, &graph), cudaSuccess) << "Saved " << &saved - all.data();
    cudaGraphDestroy(graph);
  }
}

TEST_P(Library, IsDoneWithOffsetsWhenACallReturns) {
  const gpu::Context context(GetParam(), *stream);
  DeviceCase<Gru<float>> gru(stream, {"gru", 3, {2, 5, 1}, 8});
  Tensor& offsets = gru.subject.tensors.at("offsets");
  gru.enqueue(context);
  offsets.set(1, 0);
  gru.results();
  offsets.set(1, 2);
  expect_right(gru);
}

TEST_P(Library, RefusesHostMemory) {
  const gpu::Context context(GetParam(), *stream);
  DeviceCase<Gru<float>> gru(stream, {"gru", 1, {2}, 3});
  std::vector<float> bias(9);
  gru.layer.bias = bias;
  EXPECT_THAT([&] { gru.enqueue(context); },
              ThrowsMessage<Error>(HasSubstr("bias must be in device memory")));
}

TEST_P(Library, RefusesHostMemoryBeforeClearingIt) {
  const gpu::Context context(GetParam(), *stream);
  DeviceCase<GatedRecurrent<float>> gru(stream, {"gated_recurrent", 2, {2}, 3, 0, "schedule=sequence"});
  std::vector<float> grad_bias(9, 1);
  gru.gradients.bias = grad_bias;
  EXPECT_THAT([&] { gru.enqueue(context); }, ThrowsMessage<Error>(HasSubstr("must be in device memory")));
  EXPECT_EQ(cudaStreamSynchronize(*stream), cudaSuccess);
  EXPECT_THAT(grad_bias, ::testing::Each(1));
}

INSTANTIATE_TEST_SUITE_P(Each, Library, ::testing::Values(Method::cuda, Method::cublas),
                         [](const auto& each) { return each.param == Method::cuda ? "cuda" : "cublas"; });

}  // namespace
}  // namespace seqparity::testing
