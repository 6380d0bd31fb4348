#include "harness/adapters/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstring>

#include "core/error.h"
#include "core/naming.h"
#include "core/text.h"
#include "harness/adapters/plugin_cuda.h"
#include "harness/adapters/plugin_description.h"
#include "harness/guard/float_environment.h"
#include "harness/worker/child_process.h"
#include "harness/worker/interrupts.h"
#include "harness/worker/supervisor.h"
#include "plugin/plugin.h"

namespace seqparity {
namespace {

/// The sizes in the first header of version 1. Fields are only ever added.
constexpr std::uint64_t kFirstPluginSize = offsetof(SeqparityPlugin, unavailable) + sizeof(void*);
constexpr std::uint64_t kFirstKernelSize = offsetof(SeqparityKernel, release) + sizeof(void*);
constexpr std::uint64_t kLargestStruct = 4096;
constexpr Index kMostKernels = 64;

std::string text_or_empty(const char* chars) { return chars != nullptr ? chars : ""; }

/// A struct from an older header is filled up with zeros. One from a newer header must not use what it adds.
template <class Struct>
Struct read_struct(const void* from, std::uint64_t size, std::uint64_t first_size) {
  if (size < first_size || size > kLargestStruct)
    throw Error(text("its abi must be SEQPARITY_ABI, but gives a struct ", size, " bytes"));
  const auto* bytes = static_cast<const unsigned char*>(from);
  const std::size_t known = std::min<std::size_t>(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](unsigned char byte) { return byte != 0; }))
    throw Error("it sets a field that seqparity " SEQPARITY_VERSION
                " does not know; a newer seqparity may load it");
  Struct result{};
  std::memcpy(&result, from, known);
  return result;
}

DLDataType dlpack_type(DType dtype) {
  const int code = dtype == DType::int64 ? kDLInt : dtype == DType::bfloat16 ? kDLBfloat : kDLFloat;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// Lives around the plug-in's code. Afterwards signals wait for the next call, where a handler is timed. One
/// that spun between calls would look like the judge at work.
class PluginSignalMask {
 public:
  PluginSignalMask() {
    if (own_) pthread_sigmask(SIG_SETMASK, &*own_, nullptr);
  }
  ~PluginSignalMask() {
    sigset_t held;
    sigfillset(&held);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&held, fault);
    for (const int interrupt : kInterruptSignals) sigdelset(&held, interrupt);
    pthread_sigmask(SIG_BLOCK, &held, &own_.emplace());
  }
  PluginSignalMask(const PluginSignalMask&) = delete;
  PluginSignalMask& operator=(const PluginSignalMask&) = delete;

 private:
  static inline std::optional<sigset_t> own_;  ///< As the plug-in left it.
};

/// pthread_exit() unwinds the stack as an exception does, and is stopped here: our destructors would tell the
/// gate that the call had returned.
template <class Body>
auto run_plugin_code(const Body& body) {
  const PluginSignalMask mask;
  try {
    return body();
  } catch (...) {
    if (std::current_exception()) throw;
    give_up(channel::kEndedThread);
  }
}

/// A call as C sees it, with what its functions need behind it.
class CCall : public SeqparityCall {
 public:
  CCall(const UserCall& call, DLDeviceType device)
      : SeqparityCall{sizeof(SeqparityCall), call.layer->name.c_str(),
                      call.training,         call.accumulate,
                      call.threads,          find_tensor,
                      find_attribute,        call.saved->get()},
        attributes_(call.named_attributes()) {
    for (const UserBuffer& buffer : call.tensors) {
      Described& described = tensors_[buffer.name] = {buffer.shape, Shape(buffer.shape.size(), 1)};
      for (Index axis = std::ssize(buffer.shape) - 1; axis > 0; --axis)
        described.strides[axis - 1] = described.strides[axis] * buffer.shape[axis];
      described.tensor = {buffer.data,
                          {buffer.dtype == DType::int64 ? kDLCPU : device, 0},
                          static_cast<int>(buffer.shape.size()),
                          dlpack_type(buffer.dtype),
                          described.shape.data(),
                          described.strides.data(),
                          0};
    }
  }

 private:
  struct Described {
    Shape shape, strides;
    DLTensor tensor;
  };

  static const DLTensor* find_tensor(const SeqparityCall* call, const char* name) {
    const auto& tensors = static_cast<const CCall*>(call)->tensors_;
    const auto found = tensors.find(text_or_empty(name));
    return found != tensors.end() ? &found->second.tensor : nullptr;
  }

  static const char* find_attribute(const SeqparityCall* call, const char* name) {
    const std::map<std::string, std::string>& values = static_cast<const CCall*>(call)->attributes_;
    const auto found = values.find(text_or_empty(name));
    return found != values.end() ? found->second.c_str() : nullptr;
  }

  std::map<std::string, std::string> attributes_;
  std::map<std::string, Described> tensors_;
};

/// A loaded library.
class Library {
 public:
  /// Throws Error.
  explicit Library(const std::string& path) {
    std::fenv_t ours{};
    std::fegetenv(&ours);
    const SeqparityPlugin* raw = run_plugin_code([&] { return open(path); });
    // A library that was linked with -ffast-math flushes subnormals from now on. Its kernels may; the judge
    // not.
    std::fegetenv(&environment_);
    std::fesetenv(&ours);
    read(raw);
  }

  const PluginDescription& description() const { return description_; }

  /// `index` is that of the kernel in the description.
  void call(std::size_t index, const UserCall& call, bool backward) const {
    const auto invoke = [&](const UserCall& placed) { this->invoke(kernels_[index], placed, backward); };
    on_device_ ? plugin_cuda::run(call, backward, invoke) : invoke(call);
  }

  bool has_backward(std::size_t index) const { return kernels_[index].backward != nullptr; }

 private:
  static const SeqparityPlugin* open(const std::string& path) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error))
      throw Error("expected a shared library, but there is no such file");
    // Without a slash, dlopen would search the system's folders.
    const std::string absolute = std::filesystem::absolute(path).lexically_normal().string();
    void* library = dlopen(absolute.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      std::string why = dlerror();
      if (why.starts_with(absolute + ": ")) why.erase(0, absolute.size() + 2);
      throw Error("cannot load it: " + why);
    }
    void* entry = dlsym(library, "seqparity_plugin");
    if (entry == nullptr)
      throw Error(
          "it does not export seqparity_plugin; define that function after #include <seqparity/plugin.h>");
    return reinterpret_cast<decltype(&seqparity_plugin)>(entry)();
  }

  void read(const SeqparityPlugin* raw) {
    if (raw == nullptr) throw Error("seqparity_plugin() returned NULL");
    if (raw->abi.version == 0) throw Error("its abi must be SEQPARITY_ABI, but is not set");
    if (raw->abi.version != SEQPARITY_PLUGIN_VERSION) {
      throw Error(text("it was built for version ", raw->abi.version,
                       " of the plug-in interface, but seqparity ", SEQPARITY_VERSION, " has version ",
                       SEQPARITY_PLUGIN_VERSION));
    }
    const auto plugin = read_struct<SeqparityPlugin>(raw, raw->abi.plugin_size, kFirstPluginSize);
    if (plugin.kernels == nullptr) throw Error("kernels is NULL");
    if (plugin.kernel_count < 1 || plugin.kernel_count > kMostKernels)
      throw Error(text("kernel_count must be from 1 to ", kMostKernels, ", but is ", plugin.kernel_count));
    description_ = {text_or_empty(plugin.convention),  text_or_empty(plugin.layout),
                    text_or_empty(plugin.claims),      text_or_empty(plugin.code_path),
                    text_or_empty(plugin.unavailable), plugin.recomputes_forward != 0};
    for (Index i = 0; i < plugin.kernel_count; ++i) {
      const auto kernel = read_struct<SeqparityKernel>(
          reinterpret_cast<const char*>(plugin.kernels) + i * plugin.abi.kernel_size, plugin.abi.kernel_size,
          kFirstKernelSize);
      if (kernel.layer == nullptr || kernel.tensors == nullptr || kernel.forward == nullptr)
        throw Error(text("kernels[", i, "] needs a layer, tensors and a forward function"));
      kernels_.push_back(kernel);
      description_.kernels.push_back({kernel.layer, text_or_empty(kernel.dtype), kernel.tensors,
                                      text_or_empty(kernel.limits), text_or_empty(kernel.contract)});
    }
    on_device_ =
        plugin.device != nullptr && AttributeSpec{"device", {"cpu", "cuda"}}.parse(plugin.device) == 1;
    if (on_device_ && description_.unavailable.empty()) description_.unavailable = plugin_cuda::unavailable();
  }

  void invoke(const SeqparityKernel& kernel, const UserCall& call, bool backward) const {
    CCall c_call(call, on_device_ ? kDLCUDA : kDLCPU);
    const char* error = nullptr;
    {
      const FloatEnvironment own(backward ? Direction::backward : Direction::forward, call.findings,
                                 &environment_);
      error = run_plugin_code([&] { return (backward ? kernel.backward : kernel.forward)(&c_call); });
    }
    const std::string message = text_or_empty(error);
    if (!backward && c_call.saved != nullptr) {
      call.saved->reset(c_call.saved, [release = kernel.release, environment = environment_](void* saved) {
        if (release == nullptr) return;
        const FloatEnvironment own(Direction::forward, nullptr, &environment);
        tell_gate(channel::Kind::enters_release);
        run_plugin_code([&] { release(saved); });
        tell_gate(channel::Kind::leaves_kernel);
      });
    }
    if (error != nullptr) throw Error(message);
  }

  PluginDescription description_;
  std::vector<SeqparityKernel> kernels_;
  std::fenv_t environment_{};
  bool on_device_ = false;
};

using Function = std::function<void(std::size_t index, const UserCall&, bool backward)>;

Backend backend_of(const std::string& path, const PluginDescription& description, const Function& function) {
  UserKernel kernel = naming(path, [&] { return description.parse(path); });
  const auto in_direction = [&](bool backward) {
    return [function, backward, declarations = kernel.declarations](const UserCall& call) {
      const auto found =
          std::find_if(declarations.begin(), declarations.end(), [&](const Declaration& declaration) {
            return declaration.layer == &call.layer->cell() && declaration.dtype == call.dtype;
          });
      function(found - declarations.begin(), call, backward);
    };
  };
  kernel.forward = in_direction(false);
  kernel.backward = in_direction(true);
  Backend backend = adapt(std::move(kernel));
  backend.unavailable = description.unavailable;
  return backend;
}

std::pair<Backend, PluginDescription> load(const std::string& path) {
  const auto library = naming(path, [&] { return std::make_shared<const Library>(path); });
  const Backend backend = backend_of(path, library->description(),
                                     [library](std::size_t index, const UserCall& call, bool backward) {
                                       library->call(index, call, backward);
                                     });
  for (std::size_t index = 0; index < backend.supports.size(); ++index) {
    const Support& support = backend.supports[index];
    if (support.backward != library->has_backward(index)) {
      throw Error(text(path, ": ", support.layer->name,
                       support.backward ? ": its tensors name gradients, but it has no backward function"
                                        : ": it has a backward function, but its tensors name no gradient"));
    }
  }
  return {backend, library->description()};
}

}  // namespace

bool is_plugin_path(const std::string& name) {
  return name.ends_with(".so") || name.find(".so.") != std::string::npos || name.starts_with('/') ||
         name.starts_with("./") || name.starts_with("../");
}

Backend load_plugin(const std::string& path) { return load(path).first; }

Backend describe_plugin(const std::string& path, const std::filesystem::path& program, double timeout) {
  std::string description;
  try {
    description = ChildProcess(program, "describe-plugin", path, timeout).greeting();
  } catch (const Silence&) {
    return {.name = path, .unavailable = "the run was interrupted while it was loading"};
  }
  return backend_of(path, naming(path, [&] { return PluginDescription::decode(description); }),
                    [](std::size_t, const UserCall&, bool) {
                      throw Error("a plug-in's kernels only run in a worker process");
                    });
}

int serve_description(const std::string& path) {
  start_supervised();
  try {
    tell_gate(channel::Kind::ready, load(path).second.encode());
  } catch (const std::exception& error) {
    tell_gate(channel::Kind::error, error.what());
  }
  // The library's destructors have nothing to add.
  _exit(0);
}

}  // namespace seqparity
