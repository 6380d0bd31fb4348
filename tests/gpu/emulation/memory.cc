// Device memory. Each allocation is one from the heap, of the exact size, so that ASan guards it.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "emulation.h"

namespace emulation {
namespace {

/// Never destroyed, because the devices of a module are not.
std::map<std::uintptr_t, std::size_t>& allocations() {
  static auto* const sizes = new std::map<std::uintptr_t, std::size_t>;
  return *sizes;
}

std::int64_t pool_bytes = 0;
std::uint64_t release_threshold = 0;

/// From now on the memory may not be given to a call.
bool retire(const void* data) {
  const auto entry = allocations().extract(reinterpret_cast<std::uintptr_t>(data));
  if (entry) counts.live_bytes -= static_cast<std::int64_t>(entry.mapped());
  return !entry.empty();
}

}  // namespace

void trim_pool() {
  const auto kept = static_cast<std::int64_t>(std::min<std::uint64_t>(pool_bytes, release_threshold));
  pool_bytes = std::max(counts.live_bytes, kept);
}

bool on_device(const void* data, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  auto found = allocations().upper_bound(address);
  if (found == allocations().begin()) return false;
  --found;
  return address + bytes <= found->first + found->second;
}

}  // namespace emulation

using emulation::counts;
using emulation::fault;

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int /*device*/) {
  *pool = nullptr;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* value) {
  emulation::release_threshold = *static_cast<std::uint64_t*>(value);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** data, std::size_t bytes, cudaStream_t stream) {
  if (fault != cudaSuccess) return fault;
  if (emulation::is_capturing(stream)) return cudaErrorStreamCaptureUnsupported;
  if (counts.live_bytes + bytes > emulation::hardware.memory_bytes || posix_memalign(data, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*data, 0xff, bytes);
  emulation::allocations()[reinterpret_cast<std::uintptr_t>(*data)] = bytes;
  ++counts.allocations;
  counts.live_bytes += static_cast<std::int64_t>(bytes);
  if (counts.live_bytes > emulation::pool_bytes) {
    emulation::pool_bytes = counts.live_bytes;
    ++counts.pool_growths;
  }
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  if (!emulation::captures_allow_free(stream)) return cudaErrorStreamCaptureUnsupported;
  if (!emulation::retire(data)) return cudaErrorInvalidValue;
  emulation::enqueue(stream, [data] { std::free(data); });
  return cudaSuccess;
}

/// For memory from cudaMallocAsync(), this does not wait.
cudaError_t cudaFree(void* data) {
  if (!emulation::captures_allow_free(nullptr)) return cudaErrorStreamCaptureUnsupported;
  if (!emulation::retire(data)) return cudaErrorInvalidValue;
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  attributes->type = emulation::on_device(data, 1) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t stream) {
  if (fault != cudaSuccess) return fault;
  if (!emulation::on_device(data, bytes)) return cudaErrorInvalidValue;
  emulation::enqueue(stream, [=] { std::memset(data, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (fault != cudaSuccess) return fault;
  if (!emulation::on_device(kind == cudaMemcpyHostToDevice ? to : from, bytes)) return cudaErrorInvalidValue;
  ++counts.copies;
  if (kind == cudaMemcpyDeviceToHost) {
    emulation::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    return cudaSuccess;
  }
  // Pageable memory is copied to a staging buffer before the call returns, for which CUDA may wait.
  ++counts.waits;
  const auto* first = static_cast<const std::byte*>(from);
  emulation::enqueue(stream, [to, staged = std::vector(first, first + bytes)] {
    std::memcpy(to, staged.data(), staged.size());
  });
  return cudaSuccess;
}
