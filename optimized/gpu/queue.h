#pragma once

#include <deque>

#include "core/sequence_to_batch.h"
#include "optimized/gpu/blas.h"
#include "optimized/gpu/gpu.h"
#include "optimized/gpu/graphs.h"

namespace seqparity::gpu {

/// The caller's stream, and all that a context keeps from call to call.
class Queue {
 public:
  Queue(Method method, cudaStream_t stream);
  ~Queue();

  cudaStream_t stream() const { return *stream_; }
  const Limits& limits() const { return limits_; }
  /// Null if products are to follow the order of summation of `cpu`.
  Blas* blas() { return blas_ ? &*blas_ : nullptr; }
  Graphs& graphs() { return graphs_; }

  /// Takes back all scratch memory. Throws Error if the current device has changed.
  void begin_call();

  /// Device memory for the rest of this call. The nth request of each call gets the same block, so a repeated
  /// call allocates nothing, and has the same addresses.
  template <class T>
  T* scratch(Index count) {
    if (blocks_taken_ == blocks_.size()) blocks_.emplace_back();
    return reserve<T>(blocks_[blocks_taken_++], count);
  }

  /// Device memory that outlasts the call.
  template <class T>
  T* reserve(Block& block, Index count) {
    return static_cast<T*>(block.reserve(stream_, sizeof(T) * count));
  }

  /// Fills a view of device memory with +0.
  template <class View>
  void clear(const View& view) {
    clear_bytes(view.data(), sizeof(*view.data()) * view.size());
  }

  template <class T>
  void fill(Matrix<T> matrix, T value);

  /// Gives gradients the value zero, which with `accumulate` leaves them alone.
  template <class... Views>
  void zero_gradients(bool accumulate, const Views&... gradients) {
    if (!accumulate) (clear(gradients), ...);
  }

  /// A copy in scratch memory. The values may change as soon as this returns.
  const Index* upload(Vector<const Index> values);

  // Host memory for planning a recurrence.
  BatchLayout layout;
  std::vector<Index> ranks;
  std::string graph_key;

 private:
  void clear_bytes(void* data, std::size_t bytes) const;

  Limits limits_;
  StreamLease stream_;
  std::deque<Block> blocks_;
  std::size_t blocks_taken_ = 0;
  std::optional<Blas> blas_;
  Graphs graphs_;
};

}  // namespace seqparity::gpu
