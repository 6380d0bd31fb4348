#include <algorithm>

#include "core/text.h"
#include "optimized/gpu/launch.cuh"
#include "optimized/gpu/queue.h"

namespace seqparity::gpu {
namespace {

/// Values travel as the arguments of a kernel, which a launch copies at once. A copy from pageable memory may
/// wait for the stream, and one from pinned memory needs a wait before that memory is used again.
struct Parcel {
  static constexpr Index kMostValues = 480;  // Arguments are limited to 4 KB.

  Index* destination;
  Index values[kMostValues];
};

__global__ void deliver(const Parcel __grid_constant__ parcel) {
  parcel.destination[threadIdx.x] = parcel.values[threadIdx.x];
}

template <class T>
struct Fill {
  T* data;
  T value;

  SEQPARITY_DEVICE void operator()(Index i, Index /*column*/) const { data[i] = value; }
};

}  // namespace

Queue::Queue(Method method, cudaStream_t stream)
    : limits_(current_limits()), stream_(std::make_shared<Stream>(stream)) {
  if (method != Method::cuda) blas_.emplace(stream_, method == Method::cublas_tf32);
}

Queue::~Queue() { cudaStreamSynchronize(*stream_); }

void Queue::begin_call() {
  int device = 0;
  check(cudaGetDevice(&device), "asking for the current device");
  if (device != limits_.device) {
    throw Error(
        text("the context is for CUDA device ", limits_.device, ", but device ", device, " is current"));
  }
  blocks_taken_ = 0;
}

const Index* Queue::upload(Vector<const Index> values) {
  Index* copy = scratch<Index>(values.size());
  for (Index first = 0; first < values.size(); first += Parcel::kMostValues) {
    const Index count = smaller(Parcel::kMostValues, values.size() - first);
    Parcel parcel{copy + first, {}};
    std::copy_n(values.data() + first, count, parcel.values);
    launch(deliver, {stream(), 1, count}, parcel);
  }
  return copy;
}

template <class T>
void Queue::fill(Matrix<T> matrix, T value) {
  for_each(stream(), matrix.size(), 1, Fill<T>{matrix.data(), value});
}

template void Queue::fill(Matrix<float>, float);
template void Queue::fill(Matrix<double>, double);

void Queue::clear_bytes(void* data, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, stream()), "clearing memory");
}

}  // namespace seqparity::gpu
