#include "optimized/gpu/device.h"

#include <array>
#include <cstdint>
#include <optional>

#include "core/text.h"
#include "optimized/gpu/runtime.h"

namespace seqparity::gpu {
namespace {

/// By default every wait gives the pool's unused memory back to the system, and the gate waits in every call.
void keep_freed_memory() {
  std::uint64_t kept_bytes = std::uint64_t{1} << 30;
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetMemPool(&pool, current_limits().device), "looking for the memory pool");
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
        "setting up the memory pool");
}

class CurrentDevice final : public Device {
 public:
  explicit CurrentDevice(Method method) : method_(method) {}

  std::string name() const override { return current_device_name(); }
  const Kernels<float>& float32() override { return context().kernels<float>(); }
  const Kernels<double>& float64() override { return context().kernels<double>(); }

  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) override {
    const auto block = std::make_shared<Block>();
    auto* data = static_cast<std::byte*>(block->reserve(stream(), bytes.size()));
    copy(data, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    return {block, data};
  }

  void download(const std::byte* from, std::span<std::byte> to) override {
    copy(to.data(), from, to.size(), cudaMemcpyDeviceToHost);
    wait();
  }

  void wait() override { check(cudaStreamSynchronize(*stream()), "running the kernels"); }

 private:
  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, *stream()), "running the kernels or copying");
  }

  const StreamLease& stream() {
    if (!stream_) {
      keep_freed_memory();
      stream_ = new_stream();
    }
    return stream_;
  }

  const Context& context() {
    if (!context_) context_.emplace(method_, *stream());
    return *context_;
  }

  Method method_;
  StreamLease stream_;
  std::optional<Context> context_;
};

}  // namespace

Device* seqparity_gpu_device(const char* version, Method method) {
  if (std::string_view(version) != SEQPARITY_VERSION) {
    throw Error(text("the GPU module is of version " SEQPARITY_VERSION ", but the program of ", version));
  }
  static const std::array<Device*, 3> devices = {new CurrentDevice(Method::cuda),
                                                 new CurrentDevice(Method::cublas),
                                                 new CurrentDevice(Method::cublas_tf32)};
  return devices.at(static_cast<std::size_t>(method));
}

}  // namespace seqparity::gpu
