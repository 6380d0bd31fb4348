// What judging a GRU, or a network, costs beside computing it, and how that grows with the rows.
// Each measurement runs in a process of its own, so that the peak memory is its own too.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "fuzz/generate.h"
#include "layers/all.h"
#include "optimized/cpu/backends.h"
#include "oracle/judge.h"

namespace {

using namespace seqparity;

struct Cost {
  Index rows = 0;
  double kernel_seconds = 0;
  double judge_seconds = 0;
  double megabytes = 0;
};

template <class Work>
double best_seconds(int repeats, const Work& work) {
  double best = HUGE_VAL;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

Case speech_case(Index more_sequences, Index longer) {
  fuzz::Random random(1);
  fuzz::CaseRequest request{.classes = {{"width", "256"},
                                        {"upstream", "all"},
                                        {"wanted", "default"},
                                        {"accumulate", "false"},
                                        {"bias", "random"},
                                        {"h0", "random"},
                                        {"input_weight", "absent"}},
                            .threads = 1};
  for (const AttributeSpec& spec : gru_layer().attributes) request.classes[spec.name] = spec.default_value();
  for (int s = 0; s < 32; ++s)
    request.lengths.insert(request.lengths.end(), more_sequences, longer * random.between(50, 200));
  return fuzz::generate(gru_layer(), DType::float32, request, random);
}

/// With weights of the size that PyTorch starts from.
Case network_case(Index longer) {
  fuzz::Random random(1);
  fuzz::CaseRequest request{.classes = {{"num_layers", "3"},
                                        {"width", "256"},
                                        {"upstream", "all"},
                                        {"wanted", "default"},
                                        {"accumulate", "false"},
                                        {"bias", "random"},
                                        {"peephole", "absent"}},
                            .lengths = fuzz::Lengths(4, 160 * longer),
                            .widths = {{'I', 256}},
                            .threads = 1};
  fuzz::prefer_default_activations(lstm_layer(), request);
  Case subject = fuzz::generate(lstm_layer(), DType::float32, request, random);
  for (auto& [name, tensor] : subject.tensors) {
    if (tensor.dtype() == DType::int64 || subject.layer->tensor(name).rows != Rows::shared) continue;
    for (Index at = 0; at < tensor.size(); ++at) tensor.set(at, random.uniform(-1.0 / 16, 1.0 / 16));
  }
  return subject;
}

/// The kernel's calls alone, on buffers that exist already.
double kernel_seconds(const Backend& backend, const Case& subject) {
  Tensors memory;
  Call call =
      make_call(subject, true, [&](const TensorSpec& spec, const Shape& shape, const Tensor* contents) {
        return (memory[spec.name] = contents != nullptr ? *contents : Tensor(subject.dtype, shape))
            .bytes()
            .data();
      });
  Saved saved;
  call.saved = &saved;
  return best_seconds(5, [&] {
    backend.forward(call);
    backend.backward(call);
  });
}

Cost measure(const Backend& backend, const Case& subject, int repeats, int threads) {
  const Result result = run_directly(backend, subject);
  Cost cost{subject.find("input")->rows(), kernel_seconds(backend, subject)};
  cost.judge_seconds = best_seconds(repeats, [&] {
    if (judge(subject, result, contract_for(subject),
              {.sensitivity = subject.layer->is_network(), .threads = threads})
            .worst() > (subject.layer->is_network() ? Verdict::pass : Verdict::inconclusive))
      std::_Exit(1);
  });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  cost.megabytes = static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
  return cost;
}

Cost measure_apart(const std::function<Cost()>& measure) {
  std::array<int, 2> ends{};
  Cost cost;
  if (pipe(ends.data()) == 0 && fork() == 0) {
    cost = measure();
    std::_Exit(write(ends[1], &cost, sizeof cost) == sizeof cost ? 0 : 1);
  }
  close(ends[1]);
  if (read(ends[0], &cost, sizeof cost) != sizeof cost) {
    std::fputs("the measurement failed, or the result is outside the bound\n", stderr);
    std::exit(1);
  }
  close(ends[0]);
  wait(nullptr);
  return cost;
}

void print_table(const char* title, const std::vector<std::pair<const char*, std::function<Cost()>>>& rows) {
  std::printf(
      "%s\n                       rows    kernel s  judge s  ratio  peak MB  time growth  memory growth\n",
      title);
  std::optional<Cost> base;
  for (const auto& [name, measure] : rows) {
    std::fflush(stdout);
    const Cost cost = measure_apart(measure);
    if (!base) base = cost;
    std::printf("%-21s %5lld  %10.3f  %7.2f  %5.1f  %7.0f  %11.1f  %13.1f\n", name,
                static_cast<long long>(cost.rows), cost.kernel_seconds, cost.judge_seconds,
                cost.judge_seconds / cost.kernel_seconds, cost.megabytes,
                cost.judge_seconds / base->judge_seconds, cost.megabytes / base->megabytes);
  }
}

}  // namespace

int main() {
  const auto network = [](Index longer, int threads) {
    return [=] { return measure(cpu::backend(), network_case(longer), longer > 1 ? 1 : 2, threads); };
  };
  print_table(
      "3-layer LSTM, float32, D = 256, 4 sequences of 160 steps, forward and backward; cpu on 1 thread",
      {{"judge on 1 thread", network(1, 1)},
       {"judge on 2 threads", network(1, 2)},
       {"10 x the steps", network(10, 1)}});
  const auto gru = [](Index more_sequences, Index longer) {
    return [=] {
      return measure(openblas::backend(), speech_case(more_sequences, longer),
                     more_sequences * longer > 1 ? 1 : 3, 1);
    };
  };
  print_table(
      "GRU, float32, D = 256, 32 sequences of 50 to 200 steps, forward and backward, by its anchors; "
      "openblas on 1 thread",
      {{"as it is", gru(1, 1)}, {"10 x the sequences", gru(10, 1)}, {"10 x the steps", gru(1, 10)}});
}
