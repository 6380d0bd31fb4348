#pragma once

#include <memory>

#include "../../core/layers.h"

struct CUstream_st;  // What a cudaStream_t points to.

namespace seqparity::gpu {

enum class Method {
  cuda,         ///< Our own kernels, with the same bits as cpu::kernels().
  cublas,       ///< Paddle's algorithm, with products in the layer's own type.
  cublas_tf32,  ///< The same, but the operands of float32 products may be rounded to TF32.
};

/// The layers on one stream of the current CUDA device, and the workspace that their calls reuse.
///
///     const gpu::Context context(gpu::Method::cuda, stream);
///     forward(context.kernels<float>(), gru);
///
/// Real tensors are in device memory. Offsets, including output_offsets, are in host memory, and a call is
/// done with them when it returns. A call only enqueues work and never waits for the device. One thread at a
/// time may use a context.
class Context {
 public:
  /// The stream must outlive the context. Throws Error if the device cannot run the kernels.
  explicit Context(Method method, CUstream_st* stream = nullptr);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  /// Waits for the stream, so it may not run during a capture.
  ~Context();

  /// T is float or double. A call throws Error if device memory runs out, and the context stays usable.
  template <class T>
  const Kernels<T>& kernels() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace seqparity::gpu
