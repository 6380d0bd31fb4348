#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "optimized/gpu/gpu.h"
#include "optimized/gpu/runtime.h"

namespace seqparity::bench {

/// A float32 layer with an input of width 1, zero biases and zero initial states. The GRU is cuDNN's:
/// linear_before_reset and origin_mode. Tensors are in seqparity's order of rows and gates.
struct Problem {
  bool is_lstm = false;
  Index width = 0;
  std::vector<Index> offsets;
  std::vector<float> input;         ///< [T]
  std::vector<float> input_weight;  ///< [gates * D]
  std::vector<float> weight;        ///< Lstm's weight, or Gru's flat one.
  std::vector<float> upstream;      ///< [T, D]

  Index gates() const { return is_lstm ? 4 : 3; }
  Index rows() const { return offsets.back(); }

  /// Where `weight` has the element from column k of the state to column j of a gate.
  Index weight_index(Index gate, Index k, Index j) const {
    if (!is_lstm && gate == 2) return (2 * width + k) * width + j;
    return (k * (is_lstm ? 4 : 2) + gate) * width + j;
  }
};

/// One implementation, set up for one problem. Everything throws Error on failure.
class Contender {
 public:
  virtual ~Contender() = default;
  /// Enqueues forward and, in training, the gradients of the input, the weights and the biases.
  virtual void enqueue(bool training) = 0;
  // After a training call, to show that all compute the same.
  virtual std::vector<float> hidden() = 0;
  virtual std::vector<float> weight_gradient() = 0;
};

/// It gets the input already projected.
std::unique_ptr<Contender> ours(const gpu::StreamLease& stream, const Problem& problem, gpu::Method method);

enum class CudnnAlgorithm { judging, persistent, persistent_small };

/// It gets its sequences already sorted and packed.
std::unique_ptr<Contender> cudnn(const gpu::StreamLease& stream, const Problem& problem,
                                 CudnnAlgorithm algorithm);
std::string cudnn_version();

/// For an implementation that needs equal lengths. `make` gets the problem with every sequence padded to the
/// longest, with zeros for input and upstream gradient. Padding and removing it are not timed.
std::unique_ptr<Contender> padded(const Problem& problem,
                                  const std::function<std::unique_ptr<Contender>(const Problem&)>& make);

/// An array on the device.
template <class T>
class Array {
 public:
  /// Zeros.
  Array(gpu::StreamLease stream, std::size_t size) : stream_(std::move(stream)), size_(size) {
    block_.reserve(stream_, bytes());
    clear();
  }
  Array(const gpu::StreamLease& stream, const std::vector<T>& values) : Array(stream, values.size()) {
    set(values);
  }

  T* data() const { return static_cast<T*>(block_.data()); }
  std::size_t bytes() const { return sizeof(T) * size_; }

  void clear() {
    if (size_ > 0) gpu::check(cudaMemsetAsync(data(), 0, bytes(), *stream_), "clearing an array");
  }
  void set(const std::vector<T>& values) { copy(data(), values.data(), cudaMemcpyHostToDevice); }
  std::vector<T> get() const {
    std::vector<T> values(size_);
    copy(values.data(), data(), cudaMemcpyDeviceToHost);
    return values;
  }

 private:
  void copy(T* to, const T* from, cudaMemcpyKind kind) const {
    gpu::check(cudaMemcpyAsync(to, from, bytes(), kind, *stream_), "copying an array");
    gpu::check(cudaStreamSynchronize(*stream_), "waiting for an array");
  }

  gpu::StreamLease stream_;
  std::size_t size_;
  gpu::Block block_;
};

}  // namespace seqparity::bench
