#include "optimized/gpu/runtime.h"

#include <array>

#include "core/error.h"
#include "core/text.h"

namespace seqparity::gpu {
namespace {

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "reading the device's attributes");
  return value;
}

/// After one of these, every later CUDA call of the process fails too.
bool is_kernel_fault(cudaError_t status) {
  return contains(
      std::array{cudaErrorIllegalAddress, cudaErrorMisalignedAddress, cudaErrorInvalidAddressSpace,
                 cudaErrorIllegalInstruction, cudaErrorInvalidPc, cudaErrorHardwareStackError,
                 cudaErrorAssert, cudaErrorLaunchTimeout, cudaErrorLaunchFailure},
      status);
}

/// While this lives, the thread may free memory without spoiling the capture of some other stream.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the caller's next check must not find it again.
  // Kernels run later than they are launched, so `doing` says nothing about their faults.
  if (is_kernel_fault(status)) {
    throw Error(text("a kernel faulted on the device: ", cudaGetErrorString(status),
                     "; CUDA is unusable until this process ends"));
  }
  throw Error(text("CUDA failed while ", doing, ": ", cudaGetErrorString(status)));
}

Limits current_limits() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a device");
  int device = 0;
  check(cudaGetDevice(&device), "looking for a device");
  if (const int major = attribute(cudaDevAttrComputeCapabilityMajor, device); major < 8) {
    throw Error(text("CUDA device ", device, " has compute capability ", major, ".x, but 8.0 is needed"));
  }
  if (attribute(cudaDevAttrMemoryPoolsSupported, device) == 0) {
    throw Error(text("CUDA device ", device, " has no stream-ordered allocation, which is needed"));
  }
  return {device, attribute(cudaDevAttrMultiProcessorCount, device),
          static_cast<std::size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device))};
}

std::string current_device_name() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current_limits().device), "reading the device's name");
  return properties.name;
}

bool capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "asking whether the stream is being captured");
  return status != cudaStreamCaptureStatusNone;
}

Stream::~Stream() {
  free_unused();
  cudaStreamSynchronize(handle_);
}

void* Stream::allocate(std::size_t bytes) {
  free_unused();
  void* data = nullptr;
  const cudaError_t status = cudaMallocAsync(&data, bytes, handle_);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(text("out of device memory: ", bytes, " more bytes are needed; use a smaller batch"));
  }
  check(status, "allocating memory");
  return data;
}

void Stream::free(void* data) noexcept {
  {
    const std::lock_guard lock(mutex_);
    unused_.push_back(data);
  }
  free_unused();
}

void Stream::free_unused() noexcept {
  const std::lock_guard lock(mutex_);
  if (unused_.empty()) return;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  // Asking about the default stream is an error while a stream that it waits for is captured.
  if (cudaStreamIsCapturing(handle_, &status) != cudaSuccess) {
    cudaGetLastError();
    return;
  }
  if (status != cudaStreamCaptureStatusNone) return;
  const RelaxedCapture relaxed;
  // Freeing fails only on a device that has already failed, which the next call or wait reports.
  for (void* data : unused_) cudaFreeAsync(data, handle_);
  unused_.clear();
}

StreamLease new_stream() {
  cudaStream_t handle = nullptr;
  check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "creating a stream");
  return {new Stream(handle), [handle](const Stream* stream) {
            delete stream;
            cudaStreamDestroy(handle);
          }};
}

void* Block::reserve(const StreamLease& stream, std::size_t bytes) {
  if (bytes == 0 || (bytes <= bytes_ && stream_.lock() == stream)) return data_;
  // The memory would belong to the graph, and be gone for the next call.
  if (capturing(*stream)) {
    throw Error("the GPU workspace cannot grow during stream capture: make the same call once before");
  }
  release();
  data_ = stream->allocate(bytes);
  stream_ = stream;
  bytes_ = bytes;
  return data_;
}

void Block::release() noexcept {
  if (data_ == nullptr) return;
  if (const StreamLease stream = stream_.lock()) {
    stream->free(data_);
  } else {
    const RelaxedCapture relaxed;
    cudaFree(data_);
  }
  data_ = nullptr;
  bytes_ = 0;
}

}  // namespace seqparity::gpu
