// Times `cuda` and `cublas` beside cuDNN and prints a Markdown table. Each line of the input is a workload:
// its name, its width and its lengths. Exits 0 if all ran and agreed, whether or not the target was met.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <random>
#include <sstream>

#include "contender.h"
#include "core/text.h"

namespace seqparity::bench {
namespace {

constexpr int kRounds = 9;
constexpr double kBurstSeconds = 0.02;
constexpr double kTarget = 1.5;

Problem make_problem(bool is_lstm, Index width, const std::vector<Index>& lengths) {
  std::mt19937 random(1);
  const auto draw = [&](Index count, double scale) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>((random() * 0x1p-31 - 1) * scale);
    return values;
  };
  Problem problem{is_lstm, width, {0}};
  for (const Index length : lengths) problem.offsets.push_back(problem.rows() + length);
  problem.input = draw(problem.rows(), 1);
  problem.input_weight = draw(problem.gates() * width, 1);
  problem.weight = draw(problem.gates() * width * width, 1 / std::sqrt(width));
  problem.upstream = draw(problem.rows() * width, 1);
  return problem;
}

/// Guards against timing something else. Judging accuracy is the gate's job.
void require_agreement(std::string_view what, const std::vector<float>& got, const std::vector<float>& want) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    error += std::pow(got.at(i) - want[i], 2);
    size += std::pow(want[i], 2);
  }
  if (const double relative = std::sqrt(error / size); !(relative < 1e-3)) {
    throw Error(text(what, " differs from that of `cuda` by ", relative, " of its norm"));
  }
}

struct Entrant {
  std::string name;
  std::unique_ptr<Contender> contender;
};

/// `cuda`, `cublas`, and then each of cuDNN's algorithms that takes the problem.
std::vector<Entrant> line_up(const gpu::StreamLease& stream, const Problem& problem) {
  std::vector<Entrant> entrants;
  const auto enter = [&](const std::string& name, std::unique_ptr<Contender> contender) {
    contender->enqueue(false);
    contender->enqueue(true);
    Contender& first = entrants.empty() ? *contender : *entrants.front().contender;
    require_agreement(name + ": hidden", contender->hidden(), first.hidden());
    require_agreement(name + ": the weight gradient", contender->weight_gradient(), first.weight_gradient());
    entrants.push_back({name, std::move(contender)});
  };
  enter("cuda", ours(stream, problem, gpu::Method::cuda));
  enter("cublas", ours(stream, problem, gpu::Method::cublas));
  enter("standard", cudnn(stream, problem, CudnnAlgorithm::judging));
  // The persistent algorithms need equal lengths.
  for (const auto& [name, algorithm] : {std::pair("persistent", CudnnAlgorithm::persistent),
                                        std::pair("persistent, small", CudnnAlgorithm::persistent_small)}) {
    try {
      const auto make = [&, algorithm = algorithm](const Problem& equal) {
        return cudnn(stream, equal, algorithm);
      };
      enter(name, padded(problem, make));
    } catch (const Error& error) {
      std::fprintf(stderr, "cuDNN's algorithm \"%s\" is left out: %s\n", name, error.what());
    }
  }
  return entrants;
}

/// By the host's clock, so that the cost of launching counts.
double seconds_a_call(cudaStream_t stream, Contender& contender, bool training, int calls) {
  gpu::check(cudaStreamSynchronize(stream), "waiting before a burst");
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) contender.enqueue(training);
  gpu::check(cudaStreamSynchronize(stream), "running a burst");
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// Each entrant's median over interleaved bursts.
std::vector<double> race(cudaStream_t stream, const std::vector<Entrant>& entrants, bool training) {
  std::vector<int> calls;
  for (const Entrant& entrant : entrants) {
    seconds_a_call(stream, *entrant.contender, training, 3);  // Graphs are made here.
    calls.push_back(
        1 + static_cast<int>(kBurstSeconds / seconds_a_call(stream, *entrant.contender, training, 2)));
  }
  std::vector<std::array<double, kRounds>> bursts(entrants.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < entrants.size(); ++i) {
      bursts[i][round] = seconds_a_call(stream, *entrants[i].contender, training, calls[i]);
    }
  }
  std::vector<double> medians;
  for (auto& each : bursts) {
    std::sort(each.begin(), each.end());
    medians.push_back(each[kRounds / 2]);
  }
  return medians;
}

struct Workload {
  std::string name;
  Index width = 0;
  std::vector<Index> lengths;

  explicit Workload(const std::string& line) {
    std::istringstream words(line);
    words >> name >> width;
    for (Index length = 0; words >> length;) lengths.push_back(length);
    if (!words.eof() || width < 1 || lengths.empty() ||
        *std::min_element(lengths.begin(), lengths.end()) < 1) {
      throw Error(
          text("a workload is a name, a positive width and positive lengths, but found ", in_quotes(line)));
    }
  }
};

void run() {
  std::vector<Workload> workloads;
  for (std::string line; std::getline(std::cin, line);) workloads.emplace_back(line);
  if (workloads.empty()) throw Error("expected workloads on the standard input, but found none");
  const std::string device = gpu::current_device_name();
  std::printf("%s, cuDNN %s. Microseconds a call.\n\n", device.c_str(), cudnn_version().c_str());
  std::puts("| Workload | Layer | Mode | cuda | cublas | cuDNN | Its algorithm | cuDNN over our faster |");
  std::puts("|---|---|---|---|---|---|---|---|");

  const gpu::StreamLease stream = gpu::new_stream();
  constexpr std::array kModes = {"inference", "training"};
  std::array<double, 2> log_ratios{};
  for (const auto& [name, width, lengths] : workloads) {
    for (const bool is_lstm : {false, true}) {
      const Problem problem = make_problem(is_lstm, width, lengths);
      const std::vector<Entrant> entrants = line_up(stream, problem);
      for (const bool training : {false, true}) {
        const std::vector<double> seconds = race(*stream, entrants, training);
        const auto best_peer = std::min_element(seconds.begin() + 2, seconds.end());
        const double ratio = *best_peer / std::min(seconds[0], seconds[1]);
        log_ratios.at(training) += std::log(ratio);
        std::printf("| %s | %s | %s | %.0f | %.0f | %.0f | %s | %.2f |\n", name.c_str(),
                    is_lstm ? "lstm" : "gru", kModes.at(training), seconds[0] * 1e6, seconds[1] * 1e6,
                    *best_peer * 1e6, entrants[best_peer - seconds.begin()].name.c_str(), ratio);
        std::fflush(stdout);
      }
    }
  }
  for (std::size_t mode = 0; mode < kModes.size(); ++mode) {
    const double mean = std::exp(log_ratios.at(mode) / (2.0 * workloads.size()));
    std::printf("\nGeometric mean in %s: %.2f, which %s the target of %.1f.\n", kModes.at(mode), mean,
                mean >= kTarget ? "meets" : "misses", kTarget);
  }
}

}  // namespace
}  // namespace seqparity::bench

int main() try { seqparity::bench::run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_bench: %s\n", error.what());
  return 1;
}
