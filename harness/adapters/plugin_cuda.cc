#include "harness/adapters/plugin_cuda.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "core/error.h"
#include "core/text.h"
#include "harness/guard/guarded_run.h"

namespace seqparity::plugin_cuda {
namespace {

using Address = unsigned long long;  // CUdeviceptr

/// The few entry points that are needed, which have kept these signatures since CUDA 7.
class Driver {
 public:
  Driver() {
    try {
      start();
    } catch (const Error& error) {
      unavailable = error.what();
    }
  }

  /// Gives the CUresult.
  template <class... Arguments>
  int attempt(const char* name, Arguments... arguments) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) throw Error(text("the CUDA driver has no ", name));
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const int status = attempt(name, arguments...); status != 0)
      throw Error(text(name, " gave ", name_of(status)));
  }

  std::string name_of(int status) const {
    const char* name = nullptr;
    return attempt("cuGetErrorName", status, &name) == 0 && name != nullptr ? name
                                                                            : text("CUDA error ", status);
  }

  std::string unavailable;
  void* context = nullptr;

 private:
  void start() {
    library_ = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) throw Error("it needs CUDA, but there is no driver (libcuda.so.1)");
    int device = 0;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, 0);
    call("cuDevicePrimaryCtxRetain", &context, device);
  }

  void* library_ = nullptr;
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

/// One tensor's copy on the device.
class Mirror {
 public:
  explicit Mirror(const UserBuffer& host)
      : bytes_(element_count(host.shape) * size_of(host.dtype)),
        lead_(kMargin + reinterpret_cast<std::uintptr_t>(host.data) % kAlignment) {
    driver().call("cuMemAlloc_v2", &start_, lead_ + bytes_ + kMargin);
  }
  ~Mirror() { release(start_); }
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;

  void* data() const { return reinterpret_cast<void*>(start_ + lead_); }  // NOLINT(performance-no-int-to-ptr)

  void upload(const void* host) const {
    driver().call("cuMemsetD16_v2", start_, kCanary, lead_ / 2);
    driver().call("cuMemsetD16_v2", start_ + lead_ + bytes_, kCanary, kMargin / 2);
    if (bytes_ > 0) driver().call("cuMemcpyHtoD_v2", start_ + lead_, host, bytes_);
  }

  void download(void* host) const {
    if (bytes_ > 0) driver().call("cuMemcpyDtoH_v2", host, start_ + lead_, bytes_);
  }

  /// As GuardedBuffer::damaged_side().
  const char* damaged_side() const {
    if (!is_intact(start_, lead_)) return GuardedBuffer::kBefore;
    return is_intact(start_ + lead_ + bytes_, kMargin) ? nullptr : GuardedBuffer::kPast;
  }

 private:
  static constexpr std::size_t kMargin = 16384;
  static constexpr std::size_t kAlignment = 256;
  static constexpr std::uint16_t kCanary = GuardedBuffer::kCanary;

  static bool is_intact(Address from, std::size_t count) {
    std::vector<std::byte> margin(count);
    driver().call("cuMemcpyDtoH_v2", static_cast<void*>(margin.data()), from, count);
    return holds_pattern(margin, kCanary);
  }

  static void release(Address start) noexcept {
    try {
      driver().call("cuMemFree_v2", start);
    } catch (const Error& error) {
      std::fprintf(stderr, "seqparity: %s\n", error.what());
    }
  }

  std::size_t bytes_;
  std::size_t lead_;
  Address start_ = 0;
};

using Mirrors = std::map<std::string, Mirror>;

void wait_for_device() {
  const int status = driver().attempt("cuCtxSynchronize");
  if (status == 0) return;
  std::fprintf(stderr, "seqparity: the kernel left the device with %s\n", driver().name_of(status).c_str());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

std::string unavailable() { return driver().unavailable; }

void run(const UserCall& call, bool backward, const std::function<void(const UserCall&)>& kernel) {
  driver().call("cuCtxSetCurrent", driver().context);
  if (!*call.kept) *call.kept = std::make_shared<Mirrors>();
  Mirrors& mirrors = *static_cast<Mirrors*>(call.kept->get());
  UserCall on_device = call;
  for (UserBuffer& buffer : on_device.tensors) {
    if (buffer.dtype == DType::int64) continue;
    const Mirror& mirror = mirrors.try_emplace(buffer.name, buffer).first->second;
    mirror.upload(buffer.data);
    buffer.data = mirror.data();
  }
  // A stream that does not block on the default one could otherwise start before the copies have ended.
  wait_for_device();
  try {
    kernel(on_device);
  } catch (const Error&) {
    wait_for_device();
    throw;
  }
  wait_for_device();
  for (const UserBuffer& buffer : call.tensors) {
    if (buffer.dtype == DType::int64) continue;
    const Mirror& mirror = mirrors.at(buffer.name);
    mirror.download(buffer.data);
    const char* side = mirror.damaged_side();
    if (side != nullptr && call.findings != nullptr)
      call.findings->push_back(
          overrun_finding(buffer.name, side, backward ? Direction::backward : Direction::forward));
  }
}

}  // namespace seqparity::plugin_cuda
