#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "optimized/gpu/gpu.h"

namespace seqparity::gpu {

/// All that the program needs from the module that holds the CUDA code. No type of CUDA's appears here, and
/// no Layer: the module has its own copies of those. Every function throws Error on failure.
class Device {
 public:
  virtual ~Device() = default;

  /// Unlike the other functions, this leaves the device free for another process.
  virtual std::string name() const = 0;

  virtual const Kernels<float>& float32() = 0;
  virtual const Kernels<double>& float64() = 0;

  /// A copy in new device memory, aligned to 256 bytes.
  virtual std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) = 0;
  /// These two wait for the work so far, and so report its faults.
  virtual void download(const std::byte* from, std::span<std::byte> to) = 0;
  virtual void wait() = 0;
};

/// The module's one symbol. The device is never destroyed, because CUDA may be gone when a program's statics
/// are. `version` is the caller's, and must be the module's.
extern "C" __attribute__((visibility("default"))) Device* seqparity_gpu_device(const char* version,
                                                                               Method method);

}  // namespace seqparity::gpu
