#pragma once

#include <vector>

#include "cases/backend.h"
#include "optimized/gpu/device.h"

namespace seqparity::gpu {

/// A call on host memory, moved to the device. The guards that the gate puts around the host's tensors see
/// nothing of the kernels, so this has its own: a copy keeps its tensor's misalignment and first contents,
/// and lies between margins of NaN. SEQPARITY_GPU_MARGINS=0 leaves those out and gives each tensor an
/// allocation of its own, so that a sanitizer sees the first access outside.
class StagedCall {
 public:
  StagedCall(Device& device, const Call& call, bool backward);

  const Call& call() const { return call_; }

  /// Copies the results to the host. Any other change is a finding, or an Error if the call takes none.
  void finish();

 private:
  struct Copy {
    std::string name;
    std::span<std::byte> host;
    bool is_result;
    std::size_t start;          ///< Of the first margin, in the allocation.
    std::size_t before, after;  ///< Bytes around the tensor.

    std::size_t size() const { return before + host.size() + after; }
  };

  /// Tensors that travel in one transfer each way, because a transfer costs more than a small case's kernels.
  struct Allocation {
    std::vector<Copy> copies;
    std::shared_ptr<std::byte> device;

    std::size_t size() const { return copies.back().start + copies.back().size(); }
  };

  void lay_out();
  void take_back(const Copy& copy) const;
  void report(const std::string& property, const std::string& tensor, const std::string& message) const;

  Device& device_;
  Call call_;
  bool backward_;
  std::vector<Allocation> allocations_;
  std::vector<std::byte> image_;  ///< Of one allocation at a time.
};

}  // namespace seqparity::gpu
