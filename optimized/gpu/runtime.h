#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

// Statuses, the device and its memory.

namespace seqparity::gpu {

/// Throws Error unless the status is a success. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, std::string_view doing);

/// What the kernels need to know of a device.
struct Limits {
  int device = 0;
  int multiprocessors = 0;
  std::size_t shared_bytes = 0;  ///< The most that one block can ask for.
};

/// These two throw Error unless there is a current device that can run the kernels. Neither makes a context.
Limits current_limits();
std::string current_device_name();

/// Whether work that is given to the stream goes into a graph.
bool capturing(cudaStream_t stream);

/// A stream, and memory in its order.
class Stream {
 public:
  /// Does not own the stream, which must outlive this.
  explicit Stream(cudaStream_t handle) : handle_(handle) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits for the stream.
  ~Stream();

  operator cudaStream_t() const { return handle_; }

  /// Not during a capture. Throws Error if there is not enough memory.
  void* allocate(std::size_t bytes);
  /// A graph cannot free memory that is older than it. So during a capture the memory is kept, until the
  /// next allocate() or free() outside one, or the destructor.
  void free(void* data) noexcept;

 private:
  void free_unused() noexcept;

  cudaStream_t handle_;
  std::mutex mutex_;  ///< A Saved may be destroyed on any thread.
  std::vector<void*> unused_;
};

using StreamLease = std::shared_ptr<Stream>;

/// A stream of our own, which does not wait for the default stream.
StreamLease new_stream();

/// Device memory that is allocated and freed in the order of a stream, so that neither waits.
class Block {
 public:
  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { release(); }

  /// At least `bytes`, aligned to 256. The contents are lost if it has to grow or to change its stream.
  void* reserve(const StreamLease& stream, std::size_t bytes);
  void* data() const { return data_; }

 private:
  void release() noexcept;

  std::weak_ptr<Stream> stream_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace seqparity::gpu
