// What only an emulated device can show: what the host code asks of CUDA, and that the emulation sees faults.

#include <gmock/gmock.h>

#include <set>

#include "emulation.h"
#include "layers/all.h"
#include "optimized/gpu/backends.h"
#include "optimized/gpu/resident.cuh"
#include "optimized/gpu/staging.h"
#include "tests/gpu/device_case.h"
#include "tests/gpu/recipes.h"

namespace seqparity::testing {
namespace {

using emulation::counts;
using gpu::Method;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::ThrowsMessage;

TEST(Host, NeverWaitsAndInSteadyStateReplaysWithoutAllocating) {
  for (const Method method : {Method::cuda, Method::cublas}) {
    const gpu::StreamLease stream = gpu::new_stream();
    const gpu::Context context(method, *stream);
    DeviceCase<Lstm<float>> lstm(stream, {"lstm", 1, {4}, 116});
    const auto waits = counts.waits;
    lstm.enqueue(context);
    const auto allocations = counts.allocations;
    lstm.enqueue(context);
    lstm.enqueue(context);
    const auto graph_launches = counts.graph_launches;
    lstm.enqueue(context);
    EXPECT_EQ(counts.waits, waits);
    EXPECT_EQ(counts.allocations, allocations);
    EXPECT_EQ(counts.graph_launches, graph_launches + 2);
  }
}

TEST(Host, RunsANarrowLayerInAsManyLaunchesAtAnyLength) {
  const gpu::StreamLease stream = gpu::new_stream();
  const gpu::Context context(Method::cuda, *stream);
  const auto launches_for = [&](Index length) {
    DeviceCase<Lstm<float>> lstm(stream, {"lstm", 2, {length}, 16});
    const auto before = counts.launches;
    lstm.enqueue(context);
    return counts.launches - before;
  };
  EXPECT_EQ(launches_for(2), launches_for(50));
}

TEST(Host, RefusesWhatItHasNoKernelsFor) {
  const gpu::StreamLease stream = gpu::new_stream();
  for (const Method method : {Method::cuda, Method::cublas}) {
    const gpu::Context context(method, *stream);
    DeviceCase<Rnn<float>> rnn(stream, {"rnn", 1, {2}, 3});
    DeviceCase<Lstm<float>> projected(stream, {"lstm", 1, {2}, 3, 0, "", 2});
    DeviceCase<Lstm<float>> hard(stream, {"lstm", 1, {2}, 3, 0, "gate_activation=hard_sigmoid"});
    EXPECT_THAT([&] { rnn.enqueue(context); }, ThrowsMessage<Error>(HasSubstr("does not have the layer")));
    EXPECT_THAT([&] { projected.enqueue(context); },
                ThrowsMessage<Error>(HasSubstr("has no projection_weight")));
    EXPECT_THAT([&] { hard.enqueue(context); }, ThrowsMessage<Error>(HasSubstr("has no hard_sigmoid")));
  }
}

TEST(Host, DeclaresTheLayersThatItHas) {
  const Backend cuda = linked_backend(Method::cuda);
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Recipe& recipe : hash_recipes())
      EXPECT_EQ(cuda.reason_to_skip(sample_case(recipe, dtype)), std::nullopt) << name_of(recipe, dtype);
    for (const Recipe& recipe : extra_hash_recipes())
      EXPECT_TRUE(cuda.reason_to_skip(sample_case(recipe, dtype))) << name_of(recipe, dtype);
  }
}

TEST(Host, SaysWhenMemoryRunsOutAndGoesOnAfterwards) {
  const gpu::StreamLease stream = gpu::new_stream();
  const gpu::Context context(Method::cuda, *stream);
  DeviceCase<Lstm<float>> lstm(stream, {"lstm", 3, {4, 2}, 8, 3});
  lstm.enqueue(gpu::Context(Method::cuda, *stream));
  const Result want = lstm.results();
  lstm.refresh();
  lstm.saved = {};

  // A little more each time, so that each allocation in turn is the one to fail.
  int failures = 0;
  for (emulation::hardware.memory_bytes = counts.live_bytes;; emulation::hardware.memory_bytes += 64) {
    try {
      lstm.enqueue(context);
      break;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("out of device memory"));
      ++failures;
    }
  }
  emulation::hardware = {};
  EXPECT_GT(failures, 10);
  EXPECT_EQ(lstm.results(), want);
}

TEST(Host, FreesEverythingWhenSavedOutlivesItsContextAndStream) {
  const auto before = counts.live_bytes;
  {
    Saved saved;
    {
      const gpu::StreamLease stream = gpu::new_stream();
      DeviceCase<Gru<float>> gru(stream, {"gru", 2, {3}, 4});
      gru.enqueue(gpu::Context(Method::cublas, *stream));
      saved = std::move(gru.saved);
    }
    EXPECT_GT(counts.live_bytes, before);
  }
  EXPECT_EQ(counts.live_bytes, before);
}

TEST(Host, FreesAfterACaptureWhatEndedDuringIt) {
  const gpu::StreamLease stream = gpu::new_stream();
  const gpu::Context context(Method::cuda, *stream);
  DeviceCase<Gru<float>> gru(stream, {"gru", 2, {3}, 4});
  gru.enqueue(context);
  const auto before = counts.live_bytes;

  // The Saved of another layer drops its memory, even though the call is then refused.
  DeviceCase<Lstm<float>> lstm(stream, {"lstm", 1, {1}, 1});
  const auto lstm_bytes = counts.live_bytes - before;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(*stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  EXPECT_THAT([&] { forward(context.kernels<float>(), lstm.layer, &gru.saved); },
              ThrowsMessage<Error>(HasSubstr("cannot grow")));
  ASSERT_EQ(cudaStreamEndCapture(*stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);

  gru.enqueue(context);
  EXPECT_EQ(counts.live_bytes, before + lstm_bytes);
}

/// Puts back what a test has changed of the emulated device, and of the environment.
class Emulated : public ::testing::Test {
 protected:
  ~Emulated() override {
    emulation::hardware = {};
    emulation::fault = cudaSuccess;
    unsetenv("SEQPARITY_EMULATED_FAULT");
    unsetenv("SEQPARITY_GPU_MARGINS");
  }
};

TEST_F(Emulated, AFaultIsReportedByTheCallThatCausedIt) {
  const Case subject = sample_case({"lstm", 2, {3}, 4}, DType::float32);
  const Case innocent = sample_case({"gru", 2, {3}, 4}, DType::float32);
  // The device runs as late as it can, and as early: then a launch or cuBLAS meets the fault first.
  for (const std::size_t most_pending : {1024, 0}) {
    for (const Method method : {Method::cuda, Method::cublas}) {
      emulation::hardware.most_pending = most_pending;
      emulation::fault = cudaSuccess;
      setenv("SEQPARITY_EMULATED_FAULT", "LstmBackward", 1);
      const Backend backend = linked_backend(method);
      EXPECT_NO_THROW(run_directly(backend, innocent));
      const auto says_so = ThrowsMessage<Error>(
          HasSubstr("a kernel faulted on the device: an illegal memory access was encountered"));
      // The matcher calls again if it fails, so it is given the first call's exception.
      std::exception_ptr first;
      try {
        run_directly(backend, subject);
      } catch (const Error&) {
        first = std::current_exception();
      }
      ASSERT_TRUE(first);
      EXPECT_THAT([&] { std::rethrow_exception(first); }, says_so);
      EXPECT_THAT([&] { run_directly(backend, innocent); }, says_so);
    }
  }
}

// compute-sanitizer's racecheck sees only these recipes.
TEST_F(Emulated, TheRecipesGiveAResidentBlockASecondGroupOnAnH100) {
  emulation::hardware = {.multiprocessors = 132, .shared_bytes = 227 << 10};
  const gpu::StreamLease stream = gpu::new_stream();
  const gpu::Context context(Method::cuda, *stream);
  const auto expect_second_group = [&]<class Layer>(std::type_identity<Layer>, const std::string& layer) {
    Recipe largest;
    for (const Recipe& recipe : gpu_recipes()) {
      if (recipe.layer == layer && recipe.sequences > largest.sequences) largest = recipe;
    }
    DeviceCase<Layer> batch(stream, largest);
    const Index with_two_steps = sequence_to_batch(batch.layer.offsets).live(1);
    std::vector<Index> first_groups;
    emulation::hardware.on_launch = [&](const std::string& kernel, const cudaLaunchConfig_t& config) {
      if (kernel.find("Resident") != std::string::npos)
        first_groups.push_back(Index{config.gridDim.x} * gpu::kLargeGroup);
    };
    batch.enqueue(context);
    emulation::hardware.on_launch = nullptr;
    EXPECT_THAT(first_groups, ::testing::ElementsAre(Lt(with_two_steps), Lt(with_two_steps))) << layer;
    // Only the launches matter here, and a device that has faulted runs none of them.
    emulation::fault = cudaErrorLaunchFailure;
    cudaStreamSynchronize(*stream);
    emulation::fault = cudaSuccess;
  };
  expect_second_group(std::type_identity<Gru<float>>(), "gru");
  expect_second_group(std::type_identity<Lstm<float>>(), "lstm");
}

TEST_F(Emulated, StagingCopiesACallOnceEachWayAndKeepsThePoolsMemory) {
  const Backend cuda = linked_backend(Method::cuda);
  const Case large = sample_case({"lstm", 20, {3}, 8}, DType::float32);
  run_directly(cuda, large);
  run_directly(cuda, sample_case({"lstm", 1, {1}, 1}, DType::float32));
  const emulation::Counts before = counts;
  run_directly(cuda, large);
  EXPECT_EQ(counts.copies - before.copies, 4) << "forward and backward, there and back";
  EXPECT_EQ(counts.pool_growths, before.pool_growths);
}

TEST_F(Emulated, StagingWithoutMarginsEndsAnAllocationWithEachTensor) {
  setenv("SEQPARITY_GPU_MARGINS", "0", 1);
  std::vector<float> values(40);
  const Call call{.layer = &outer_product_layer(),
                  .tensors = {{"left", {&values[1], {2, 3}}},
                              {"right", {&values[10], {2, 2}}},
                              {"output", {&values[20], {2, 6}}}}};
  gpu::StagedCall staged(*gpu::seqparity_gpu_device(SEQPARITY_VERSION, Method::cuda), call, false);
  for (const auto& [name, buffer] : staged.call().tensors) {
    const std::size_t bytes = sizeof(float) * element_count(buffer.shape);
    EXPECT_TRUE(emulation::on_device(buffer.data, bytes)) << name;
    EXPECT_FALSE(emulation::on_device(buffer.data, bytes + 1)) << name;
  }
  staged.finish();
}

/// Each thread reads what the thread `distance` further on has written.
struct Relay {
  unsigned distance;
  enum { barrier, nothing, shuffle, barrier_for_some } between;
  int* wrong;
};

__global__ void relay_kernel(const Relay __grid_constant__ relay) {
  auto* values = gpu::shared_memory<unsigned>();
  values[threadIdx.x] = threadIdx.x;
  if (relay.between == Relay::shuffle) __shfl_xor_sync(0xffffffffU, 0.0F, 1);
  if (relay.between == Relay::barrier || (relay.between == Relay::barrier_for_some && threadIdx.x != 5)) {
    __syncthreads();
  }
  const unsigned other = (threadIdx.x + relay.distance) % blockDim.x;
  *relay.wrong += values[other] != other ? 1 : 0;
}

int wrong_reads(unsigned distance, decltype(Relay::between) between) {
  int wrong = 0;
  gpu::launch(relay_kernel, {nullptr, 1, 64, 64 * sizeof(unsigned)}, Relay{distance, between, &wrong});
  gpu::check(cudaStreamSynchronize(nullptr), "relaying");
  return wrong;
}

TEST(Emulation, ShowsAMissingBarrier) {
  EXPECT_EQ(wrong_reads(1, Relay::barrier), 0);
  EXPECT_GT(wrong_reads(32, Relay::shuffle), 0);
  std::set<int> outcomes;
  for (int round = 0; round < 20; ++round) outcomes.insert(wrong_reads(1, Relay::nothing));
  // Few reads are early when lanes run downwards, and nearly all when they run upwards.
  EXPECT_THAT(*outcomes.begin(), ::testing::AllOf(::testing::Gt(0), Lt(8)));
  EXPECT_GT(*outcomes.rbegin(), 56);
}

TEST(EmulationDeathTest, ReportsABarrierThatSomeThreadsSkip) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // NOLINTNEXTLINE(bugprone-exception-escape): the exception is meant to end the process.
  const auto skip = []() noexcept { wrong_reads(0, Relay::barrier_for_some); };
  EXPECT_DEATH(skip(), "disagreed about a barrier");
}

/// A device on which outer_product does something else with its tensors.
class Misbehaving final : public gpu::Device {
 public:
  explicit Misbehaving(void (*fault)(const OuterProduct<float>&)) {
    float32_.outer_product.forward = [fault](const auto& layer, Saved*, const Options&) { fault(layer); };
  }
  std::string name() const override { return ""; }
  const Kernels<float>& float32() override { return float32_; }
  const Kernels<double>& float64() override { return float64_; }
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) override {
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    return {copy, copy->data()};
  }
  void download(const std::byte* from, std::span<std::byte> to) override {
    std::copy_n(from, to.size(), to.begin());
  }
  void wait() override {}

 private:
  Kernels<float> float32_;
  Kernels<double> float64_;
};

TEST(Staging, FindsWritesThatTheHostsGuardsCannotSee) {
  const auto run = [](void (*fault)(const OuterProduct<float>&)) {
    Misbehaving device(fault);
    run_directly(gpu::backend_on(device, Method::cuda),
                 sample_case({"outer_product", 2, {}, 3, 4}, DType::float32));
  };
  EXPECT_THAT([&] { run([](const auto& layer) { layer.output(2, 0) = 0; }); },
              ThrowsMessage<Error>(HasSubstr("wrote outside output")));
  EXPECT_THAT([&] { run([](const auto& layer) { layer.output(0, -1) = 0; }); },
              ThrowsMessage<Error>(HasSubstr("wrote outside output")));
  EXPECT_THAT([&] { run([](const auto& layer) { const_cast<float&>(layer.left(1, 1)) = 9; }); },
              ThrowsMessage<Error>(HasSubstr("changed left")));
}

TEST(Modules, AreNamedAsEmulatedOrSayWhyTheyAreMissing) {
  setenv("SEQPARITY_MODULE_DIR", SEQPARITY_MODULE_DIR, 1);
  const Backend emulated = gpu::emulated_backend(Method::cublas_tf32);
  setenv("SEQPARITY_MODULE_DIR", SEQPARITY_SOURCE_DIR, 1);
  const Backend missing = gpu::backend(Method::cuda);
  unsetenv("SEQPARITY_MODULE_DIR");

  EXPECT_EQ(emulated.name, "cublas-tf32-emulated");
  EXPECT_EQ(emulated.code_path, "emulated on the CPU");
  EXPECT_EQ(emulated.support_for(gru_layer(), DType::float32)->contract, "tf32");
  const Case subject = sample_case({"gru", 1, {2}, 3}, DType::float32);
  const Backend exact =
      gpu::backend_on(gpu::load_device(SEQPARITY_MODULE_DIR "/emulated.so", Method::cublas), Method::cublas);
  EXPECT_NE(hash_of(run_directly(emulated, subject)), hash_of(run_directly(exact, subject)));

  EXPECT_THAT(missing.unavailable, HasSubstr("there is no gpu.so"));
  EXPECT_THROW(run_directly(missing, subject), Error);
}

#ifdef SEQPARITY_HAS_CUDA
// Loading resolves every symbol, so this also shows that the module is fully linked.
TEST(Modules, TheRealOneLoadsAndSaysThatThereIsNoDevice) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  const std::string module = SEQPARITY_MODULE_DIR "/gpu.so";
  const gpu::Device& device = gpu::load_device(module, Method::cuda);
  EXPECT_THAT([&] { device.name(); }, ThrowsMessage<Error>(HasSubstr("looking for a device")));
}
#endif

}  // namespace
}  // namespace seqparity::testing
