#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "cases/binding.h"
#include "optimized/cpu/cpu.h"
#include "optimized/cpu/openblas.h"
#include "optimized/cpu/stream.h"
#include "tests/optimized/sample_case.h"

// A program of its own, because it replaces operator new and pthread_mutex_lock to count their use.

namespace {

std::atomic<std::size_t> allocated_bytes = 0;
std::atomic<std::size_t> locks_taken = 0;

void* counted(std::size_t bytes, std::size_t alignment) {
  allocated_bytes += bytes + 1;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  ++locks_taken;
  return reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

void* operator new(std::size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace seqparity::testing {
namespace {

/// The bytes that each of two equal calls allocates, on a new thread.
std::array<std::size_t, 2> bytes_allocated(const Kernels<float>& kernels, const Recipe& recipe,
                                           bool training) {
  const Case subject = sample_case(recipe, DType::float32);
  Tensors memory;
  const Call call =
      make_call(subject, true, [&](const TensorSpec& spec, const Shape& shape, const Tensor* given) {
        memory[spec.name] = given ? *given : Tensor(spec.integer() ? DType::int64 : DType::float32, shape);
        return static_cast<void*>(memory[spec.name].bytes().data());
      });
  std::array<std::size_t, 2> result{};
  std::thread([&] {
    with_struct_of<float>(*subject.layer, [&]<class Struct>(const Struct&) {
      const auto layer = bound_to<Struct>(call);
      const auto gradients = bound_to<typename Struct::Gradients>(call);
      Saved saved;
      for (std::size_t& bytes : result) {
        const std::size_t before = allocated_bytes;
        forward(kernels, layer, training ? &saved : nullptr, {.threads = 2});
        if (training) backward(kernels, layer, saved, gradients, {.threads = 2});
        bytes = allocated_bytes - before;
      }
    });
  }).join();
  return result;
}

TEST(Allocation, StopsAfterTheFirstCall) {
  const std::vector<Recipe> recipes = {
      {"gru", 40, {9, 0, 5}, 24, 7, "accumulate"},
      {"gru", 1, {20}, 128, 0, "linear_before_reset=true,-bias,-h0"},
      {"gated_recurrent", 6, {9, 0, 15}, 24, 0, "schedule=sequence"},
      {"lstm", 40, {9, 0, 5}, 24, 0, "-cell"},
      {"lstm", 40, {9, 0, 5}, 24, 7, "gate_activation=hard_sigmoid,gate_activation_alpha=0.3", 11},
      {"rnn", 40, {9, 0, 5}, 24, 7, "activation=hard_sigmoid,accumulate"},
      {"lstm_step", 300, {}, 24},
      {"seq_concat", 9, {9, 0, 5}, 1, 0, "activation=sequence_softmax"},
      {"outer_product", 40, {}, 24, 50},
      {"linear_attention", 4, {90, 0, 1}, 24, 70, "key_heads=2,normalize=true,scale=0.3,-grad_output"},
  };
  for (const Recipe& recipe : recipes) {
    const auto [first, second] = bytes_allocated(cpu::kernels<float>(), recipe, true);
    EXPECT_GT(first, 0) << recipe.layer;
    EXPECT_EQ(second, 0) << recipe.layer;
  }
}

TEST(Allocation, InInferenceIsFarBelowTheSizeOfTheGates) {
  const std::string outputs = "-batch_gate,-batch_reset_hidden_prev,-batch_hidden";
  for (const Recipe& recipe : {Recipe{"gru", 4, {10000}, 64, 1, outputs}, Recipe{"lstm", 20000, {2}, 64, 1},
                               Recipe{"lstm", 4, {10000}, 64, 1, "", 8}, Recipe{"rnn", 4, {10000}, 64, 1}}) {
    const std::size_t gate_bytes = sizeof(float) * 40000 * 3 * 64;
    EXPECT_LT(bytes_allocated(cpu::kernels<float>(), recipe, false)[0], gate_bytes / 4);
    EXPECT_LT(bytes_allocated(openblas::kernels<float>(), recipe, false)[0], gate_bytes / 4);
  }
}

TEST(Allocation, OfLinearAttentionKeepsNoStateForEachStep) {
  const auto bytes = [](Index steps, bool training) {
    return bytes_allocated(cpu::kernels<float>(), {"linear_attention", 1, {steps}, 64, 64}, training)[0];
  };
  EXPECT_EQ(bytes(4000, false), bytes(100, false));
  EXPECT_LT(bytes(4000, true), sizeof(float) * 4000 * 64 * 64 / 4);
}

/// What a child process did in `work`: "nothing", or the first of the things that a real-time thread may not.
std::string misdeed_of(const std::function<void()>& work) {
  static constexpr std::array kWords = {"nothing", "allocation", "lock", "no seccomp"};
  const pid_t child = fork();
  if (child == 0) {
    allocated_bytes = locks_taken = 0;
    // From here on, any system call but read, write and exit kills the process.
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) _exit(3);
    work();
    syscall(SYS_exit, allocated_bytes > 0 ? 1 : locks_taken > 0 ? 2 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? kWords.at(WEXITSTATUS(status)) : "system call";
}

TEST(Stream, NeitherAllocatesNorLocksNorCallsTheSystemFromItsFirstStep) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer makes system calls of its own";
#endif
  if (misdeed_of([] {}) == "no seccomp") GTEST_SKIP() << "this kernel cannot forbid system calls";
  EXPECT_EQ(misdeed_of([] { getppid(); }), "system call");
  EXPECT_NE(misdeed_of([] { ::operator delete(::operator new(1)); }), "nothing");
  EXPECT_NE(misdeed_of([] { std::mutex().lock(); }), "nothing");

  constexpr Index kWidth = 130, kSteps = 100;
  const std::vector<float> ones(4 * kWidth * kWidth, 0.01F);
  const auto weight = [&](Index blocks) { return Matrix<const float>(ones.data(), kWidth, blocks * kWidth); };
  cpu::Stream<float> stream(
      Lstm<float>{.input_weight = weight(4), .weight = weight(4), .projection_weight = weight(1)});
  stream.stack(cpu::Stream(
      Gru<float>{.input_weight = weight(3), .gate_weight = weight(2), .state_weight = weight(1)}));
  stream.stack(cpu::Stream(Rnn<float>{.weight = weight(1)}));
  std::vector<float> output(kSteps * kWidth), state(stream.state_size());
  EXPECT_EQ(misdeed_of([&] {
              stream.step({ones.data(), kWidth});
              stream.save(state);
              stream.steps({ones.data(), kSteps, kWidth}, {output.data(), kSteps, kWidth});
              stream.restore(state);
              stream.reset();
            }),
            "nothing");
}

}  // namespace
}  // namespace seqparity::testing
