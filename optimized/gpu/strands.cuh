#pragma once

#include "optimized/common/order.h"
#include "optimized/gpu/launch.cuh"

// Sums along a row, with one thread for each strand of docs/reproducibility.md.

namespace seqparity::gpu {

/// One of the threads that share a row. All threads of a block must call combine() equally often, so those
/// past the last row get one of no length.
struct Strand {
  int index;
  bool has_row;

  /// Folds the threads' values in the order of common::fold_strands(). Each gets the result.
  template <class T, class Operation>
  SEQPARITY_DEVICE T combine(T value, const Operation& operation) const {
#pragma unroll
    for (int half = common::kStrands / 2; half > 0; half /= 2) {
      value = operation(value, __shfl_xor_sync(0xffffffffU, value, half));
    }
    return value;
  }

  template <class T>
  SEQPARITY_DEVICE T total(T value) const {
    return combine(value, [](T a, T b) { return a + b; });
  }

  template <class T>
  SEQPARITY_DEVICE T dot(const T* a, const T* b, Index size) const {
    T sum = 0;
    for (Index j = index; j < round_up(size, common::kStrands); j += common::kStrands) {
      sum = j < size ? common::mul_add(a[j], b[j], sum) : sum + T(0);
    }
    return total(sum);
  }
};

template <class Body>
__global__ void __launch_bounds__(kElementThreads)
    strands_kernel(const Elements<Body> __grid_constant__ all) {
  const Index row = (Index{blockIdx.x} * kElementThreads + threadIdx.x) / common::kStrands;
  all.body(smaller(row, all.size - 1),
           Strand{static_cast<int>(threadIdx.x % common::kStrands), row < all.size});
}

/// Calls body(row, strand) for each strand of each row.
template <class Body>
void for_each_strand(cudaStream_t stream, Index rows, const Body& body) {
  const Index threads = rows * common::kStrands;
  launch(strands_kernel<Body>,
         {stream, divide_up(threads, kElementThreads), smaller(kElementThreads, round_up(threads, kWarp))},
         Elements<Body>{rows, common::kStrands, body});
}

}  // namespace seqparity::gpu
