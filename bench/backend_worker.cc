// backend_worker cpu|openblas THREADS: one of our backends as a contender, through its public interface.

#include <cmath>
#include <deque>
#include <memory>
#include <numeric>

#include "optimized/cpu/backends.h"
#include "optimized/cpu/cpu.h"
#include "optimized/cpu/openblas.h"
#include "worker.h"

namespace seqparity::bench {
namespace {

/// Owns the tensors of a job. They start on cache lines, as those of the peers do.
class Memory {
 public:
  explicit Memory(const Job& job) : offsets_(job.lengths.size() + 1) {
    std::partial_sum(job.lengths.begin(), job.lengths.end(), offsets_.begin() + 1);
  }

  Offsets offsets() const { return offsets_; }
  Index rows() const { return offsets_.back(); }

  Matrix<float> matrix(Index rows, Index columns, float scale = 1) {
    constexpr std::size_t kLine = 64;
    std::vector<float>& values = tensors_.emplace_back(rows * columns + kLine);
    fill_uniform(values, scale);
    void* start = values.data();
    std::size_t room = 2 * kLine;
    return {static_cast<float*>(std::align(kLine, 1, start, room)), rows, columns};
  }
  Matrix<float> like(Matrix<const float> other) { return matrix(other.rows(), other.columns()); }
  Matrix<float> weight(Index width, Index blocks) {
    return matrix(width, blocks * width, 1 / std::sqrt(static_cast<float>(width)));
  }
  Vector<float> vector(Index size) { return {matrix(1, size).data(), size}; }

 private:
  std::vector<Index> offsets_;
  std::deque<std::vector<float>> tensors_;
};

class Contender {
 public:
  Contender(bool is_cpu, int threads) : is_cpu_(is_cpu), options_{threads} {}

  Run prepare(const Job& job) {
    Memory& m = memory_.emplace(job);
    const Index rows = m.rows();
    const Index width = job.width;
    if (job.layer == "gru") {
      const Gru<float> layer = {.offsets = m.offsets(),
                                .input = m.matrix(rows, 3 * width),
                                .gate_weight = m.weight(width, 2),
                                .state_weight = m.weight(width, 1),
                                .bias = m.vector(3 * width),
                                .hidden = m.matrix(rows, width)};
      if (!job.training) return recurrent_inference(layer);
      return training(layer, {.hidden = m.like(layer.hidden),
                              .input = m.like(layer.input),
                              .gate_weight = m.like(layer.gate_weight),
                              .state_weight = m.like(layer.state_weight),
                              .bias = m.vector(3 * width)});
    }
    if (job.layer == "lstm") {
      const Lstm<float> layer = {.offsets = m.offsets(),
                                 .input = m.matrix(rows, 4 * width),
                                 .weight = m.weight(width, 4),
                                 .bias = m.vector(4 * width),
                                 .hidden = m.matrix(rows, width)};
      if (!job.training) return recurrent_inference(layer);
      return training(layer, {.hidden = m.like(layer.hidden),
                              .input = m.like(layer.input),
                              .weight = m.like(layer.weight),
                              .bias = m.vector(4 * width)});
    }
    return prepare_without_recurrence(job, m);
  }

 private:
  /// compare.py counts the bytes of these tensors.
  Run prepare_without_recurrence(const Job& job, Memory& m) {
    const Index rows = m.rows();
    const Index width = job.width;
    if (job.layer == "lstm_step") {
      const LstmStep<float> layer = {.input = m.matrix(rows, 4 * width),
                                     .c0 = m.matrix(rows, width),
                                     .peephole = m.vector(3 * width),
                                     .hidden = m.matrix(rows, width),
                                     .cell = m.matrix(rows, width)};
      if (!job.training) return inference(layer);
      return training(layer, {m.like(layer.c0), m.like(layer.c0), m.like(layer.input), m.like(layer.c0),
                              m.vector(3 * width)});
    }
    if (job.layer == "seq_concat") {
      const SeqConcat<float> layer = {.left = m.matrix(rows, width),
                                      .left_offsets = m.offsets(),
                                      .right = m.matrix(rows, width),
                                      .right_offsets = m.offsets(),
                                      .bias = m.vector(width),
                                      .output = m.matrix(2 * rows, width)};
      if (!job.training) return inference(layer);
      return training(layer,
                      {m.like(layer.output), m.like(layer.left), m.like(layer.right), m.vector(width)});
    }
    const OuterProduct<float> layer = {m.matrix(rows, width), m.matrix(rows, width),
                                       m.matrix(rows, width * width)};
    if (!job.training) return inference(layer);
    return training(layer, {m.like(layer.output), m.like(layer.left), m.like(layer.right)});
  }

  const Kernels<float>& kernels() const {
    return is_cpu_ ? cpu::kernels<float>() : openblas::kernels<float>();
  }

  template <class Layer>
  Run inference(const Layer& layer) {
    return [=, this] { forward(kernels(), layer, nullptr, options_); };
  }

  /// With weights packed beforehand, as ONNX Runtime and oneDNN have them.
  template <class Layer>
  Run recurrent_inference(const Layer& layer) {
    if (!is_cpu_) return inference(layer);
    packed_.emplace(layer);
    return [=, this] { forward(packed_->kernels(), layer, nullptr, options_); };
  }

  /// Training changes the weights, so every call packs them.
  template <class Layer>
  Run training(const Layer& layer, const typename Layer::Gradients& gradients) {
    return [=, this] {
      forward(kernels(), layer, &saved_, options_);
      backward(kernels(), layer, saved_, gradients, options_);
    };
  }

  bool is_cpu_;
  Options options_;
  std::optional<Memory> memory_;
  std::optional<cpu::PackedWeights<float>> packed_;
  Saved saved_;
};

}  // namespace
}  // namespace seqparity::bench

int main(int count, char** arguments) try {
  using namespace seqparity;
  if (count != 3) throw Error("usage: backend_worker cpu|openblas THREADS");
  const bool is_cpu = std::string_view(arguments[1]) == "cpu";
  bench::Contender contender(is_cpu, std::stoi(arguments[2]));
  bench::serve((is_cpu ? cpu::backend() : openblas::backend()).code_path,
               [&](const bench::Job& job) { return contender.prepare(job); });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
