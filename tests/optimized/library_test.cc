#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <limits>

#include "cases/binding.h"
#include "optimized/cpu/backends.h"
#include "optimized/cpu/cpu.h"
#include "tests/optimized/on_each_target.h"
#include "tests/optimized/sample_case.h"

// What a program that links the kernels relies on, besides their results.

namespace seqparity::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The `cpu` backend, on the weights that it packs at each forward call.
template <class Layer>
Backend backend_that_packs(std::optional<cpu::PackedWeights<float>>& packed) {
  Backend backend = cpu::backend();
  backend.forward = [&](const Call& call) {
    packed = cpu::PackedWeights<float>(bound_to<Layer>(call));
    call_forward(packed->kernels(), call);
  };
  backend.backward = [&](const Call& call) { call_backward(packed->kernels(), call); };
  return backend;
}

TEST(PackedWeights, GiveTheSameBits) {
  const Case gru = sample_case({"gru", 5, {4, 0, 7}, 21, 6}, DType::float32);
  const Case lstm = sample_case({"lstm", 5, {4, 0, 7}, 19}, DType::float32);
  const Case projected =
      sample_case({"lstm", 5, {4, 0, 7}, 19, 3, "gate_activation=hard_sigmoid", 6}, DType::float32);
  const Case rnn = sample_case({"rnn", 5, {4, 0, 7}, 21, 6}, DType::float32);
  std::optional<cpu::PackedWeights<float>> packed;
  on_each_target([&] {
    EXPECT_TRUE(run_directly(backend_that_packs<Gru<float>>(packed), gru) ==
                run_directly(cpu::backend(), gru));
    EXPECT_TRUE(run_directly(backend_that_packs<Lstm<float>>(packed), lstm) ==
                run_directly(cpu::backend(), lstm));
    EXPECT_TRUE(run_directly(backend_that_packs<Lstm<float>>(packed), projected) ==
                run_directly(cpu::backend(), projected));
    EXPECT_TRUE(run_directly(backend_that_packs<Rnn<float>>(packed), rnn) ==
                run_directly(cpu::backend(), rnn));
  });
}

class OneLstmRow : public ::testing::Test {
 protected:
  std::array<Index, 2> offsets = {0, 1};
  std::array<float, 4> input = {1, 2, 3, 4};
  std::array<float, 4> weight = {0.5, 0.25, -1, 1};
  float h0 = 1;
  float hidden = 0;
  Lstm<float> layer = {.offsets = offsets,
                       .input = {input.data(), 1, 4},
                       .weight = {weight.data(), 1, 4},
                       .h0 = {&h0, 1, 1},
                       .hidden = {&hidden, 1, 1}};

  float run(const Kernels<float>& kernels) {
    forward(kernels, layer);
    return hidden;
  }
};

TEST_F(OneLstmRow, PackedWeightsAreASnapshotAndPlainCallsAreNot) {
  const cpu::PackedWeights<float> packed(layer);
  const float before = run(cpu::kernels<float>());
  weight[0] = -3;
  EXPECT_EQ(run(packed.kernels()), before);
  EXPECT_NE(run(cpu::kernels<float>()), before);
}

TEST_F(OneLstmRow, PackedWeightsRefuseAnotherLayerBeforeWriting) {
  const cpu::PackedWeights<float> packed(layer);
  const std::array<float, 4> other = weight;
  layer.weight = {other.data(), 1, 4};
  EXPECT_THAT([&] { run(packed.kernels()); }, ThrowsMessage<Error>(HasSubstr("not one of the matrices")));
  EXPECT_EQ(hidden, 0);
}

TEST_F(OneLstmRow, PackingRefusesBadShapes) {
  const auto pack = [&] { return cpu::PackedWeights<float>(layer); };
  layer.weight = {weight.data(), 2, 2};
  EXPECT_THAT(pack, ThrowsMessage<Error>(HasSubstr("weight is 2 x 2, but a width of 2 needs 2 x 8")));
  layer.weight = {weight.data(), 1, 4};
  layer.projection_weight = {input.data(), 1, 2};
  EXPECT_THAT(pack, ThrowsMessage<Error>(HasSubstr("weight is 1 x 4, but a width of 1 needs 2 x 4")));
  layer.projection_weight = {input.data(), 1, 0};
  EXPECT_THAT(pack, ThrowsMessage<Error>(HasSubstr("projection_weight is missing or empty")));
  layer.projection_weight = {};
  layer.weight = {};
  EXPECT_THAT(pack, ThrowsMessage<Error>(HasSubstr("weight is missing")));
}

TEST_F(OneLstmRow, RefusesAnActivationThatCpuLacks) {
  layer.state_activation = Activation::elu;
  EXPECT_THAT([&] { run(cpu::kernels<float>()); },
              ThrowsMessage<Error>(HasSubstr("lstm: this backend has no elu")));
  EXPECT_EQ(hidden, 0);
}

TEST_F(OneLstmRow, HardSigmoidKeepsANaN) {
  layer.gate_activation = Activation::hard_sigmoid;
  input[3] = std::numeric_limits<float>::quiet_NaN();
  on_each_target([&] { EXPECT_THAT(run(cpu::kernels<float>()), ::testing::IsNan()); });
}

Case case_for_two_threads() {
  Case subject = sample_case({"gru", 40, {9, 5}, 24}, DType::float32);
  subject.threads = 2;
  return subject;
}

TEST(Threads, FollowTheCallersRoundingMode) {
  Case subject = case_for_two_threads();
  const Result nearest = run_directly(cpu::backend(), subject);
  std::fesetround(FE_UPWARD);
  const Result on_two = run_directly(cpu::backend(), subject);
  subject.threads = 1;
  const Result on_one = run_directly(cpu::backend(), subject);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(on_two == on_one);
  EXPECT_FALSE(on_two == nearest);
}

TEST(Threads, WorkInAForkedChild) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not allow threads after a fork";
#endif
  const Case subject = case_for_two_threads();
  const Result want = run_directly(cpu::backend(), subject);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(run_directly(cpu::backend(), subject) == want ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace seqparity::testing
