#pragma once

#include <cstdint>

#include "core/error.h"
#include "core/view.h"
#include "optimized/gpu/runtime.h"

// Launching kernels, and what most of them need. Every kernel takes one struct as a __grid_constant__, which
// keeps it out of local memory.

#define SEQPARITY_DEVICE __device__ __forceinline__

namespace seqparity::gpu {

inline constexpr int kWarp = 32;

__host__ SEQPARITY_DEVICE Index smaller(Index a, Index b) { return a < b ? a : b; }
__host__ SEQPARITY_DEVICE Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
__host__ SEQPARITY_DEVICE Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// Four neighbours, which move in accesses of 16 bytes.
template <class T>
struct alignas(16) Quad {
  T at[4];
};

/// `first` must be aligned to 16 bytes.
template <class T>
SEQPARITY_DEVICE Quad<T> quad_at(const T* first) {
  return *reinterpret_cast<const Quad<T>*>(first);
}

/// Adding this changes no value, whereas adding +0 turns -0 into +0. Sums are padded with it, and chains with
/// the product of it and +0, so that their length does not show in their bits.
template <class T>
SEQPARITY_DEVICE T neutral() {
  return -T(0);
}

/// An element of a tensor that may be absent.
template <class T>
SEQPARITY_DEVICE T or_zero(const T* tensor, Index i) {
  return tensor != nullptr ? tensor[i] : T(0);
}

/// Stores an element of a result, if that is wanted.
template <class T>
SEQPARITY_DEVICE void put(T* tensor, Index i, T value, bool add = false) {
  if (tensor != nullptr) tensor[i] = add ? tensor[i] + value : value;
}

/// The block's dynamic shared memory.
template <class T>
SEQPARITY_DEVICE T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
#else
  return static_cast<T*>(emulation::shared_memory());
#endif
}

struct Launch {
  cudaStream_t stream;
  Index blocks;
  Index threads;
  std::size_t shared_bytes = 0;
};

template <class Parameter, class Arguments>
void launch(void (*kernel)(Parameter), const Launch& shape, const Arguments& arguments) {
  if (shape.blocks == 0) return;
  if (shape.blocks > INT32_MAX) throw Error("the batch is too large for one CUDA grid; split it");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = shape.stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments), "launching a kernel");
}

template <class Body>
struct Elements {
  Index size;
  Index columns;
  Body body;
};

inline constexpr int kElementThreads = 256;

template <class Body>
__global__ void __launch_bounds__(kElementThreads)
    for_each_kernel(const Elements<Body> __grid_constant__ all) {
  const Index i = Index{blockIdx.x} * kElementThreads + threadIdx.x;
  if (i < all.size) all.body(i / all.columns, i % all.columns);
}

/// Calls body(row, column) for each element of a matrix, in any order.
template <class Body>
void for_each(cudaStream_t stream, Index rows, Index columns, const Body& body) {
  const Index size = rows * columns;
  launch(for_each_kernel<Body>,
         {stream, divide_up(size, kElementThreads), smaller(kElementThreads, round_up(size, kWarp))},
         Elements<Body>{size, columns, body});
}

}  // namespace seqparity::gpu
