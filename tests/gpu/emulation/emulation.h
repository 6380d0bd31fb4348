#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <string>

// What tests can set and see of the emulated device, and what its parts share. It serves one thread at a
// time.

namespace emulation {

/// A small device by default, so that small cases take every path through the kernels.
struct Hardware {
  int multiprocessors = 4;
  int shared_bytes = 99 << 10;
  std::size_t memory_bytes = std::size_t{40} << 30;
  /// Work runs once more than this many items wait in its stream, which bounds the memory that they take.
  std::size_t most_pending = 1024;
  /// Sees each launch. A kernel is named by the type of its argument.
  std::function<void(const std::string& kernel, const cudaLaunchConfig_t&)> on_launch;
};
inline Hardware hardware;

/// A kernel's fault. As on a device, it stays, and every later call that needs the device returns it. A
/// kernel makes an illegal access if its name contains the environment variable SEQPARITY_EMULATED_FAULT.
inline cudaError_t fault = cudaSuccess;

struct Counts {
  std::int64_t allocations = 0;
  std::int64_t live_bytes = 0;
  std::int64_t pool_growths = 0;  ///< Allocations for which the pool had to ask the system.
  std::int64_t copies = 0;
  std::int64_t waits = 0;
  std::int64_t launches = 0;  ///< Calls that launch a kernel or a product, also while capturing.
  std::int64_t graph_launches = 0;
};
inline Counts counts;

/// Whether the bytes lie within one allocation.
bool on_device(const void* data, std::size_t bytes);

/// At a wait, the pool gives back what is unused and above its threshold.
void trim_pool();

bool is_capturing(cudaStream_t stream);
/// For a call that frees memory, on a stream or on none. If a capture forbids it, this spoils that capture.
bool captures_allow_free(cudaStream_t stream);
void enqueue(cudaStream_t stream, std::function<void()> work);

/// Runs every thread of a launch. False if the threads of a block disagreed about a barrier or a shuffle.
bool run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

}  // namespace emulation
