#include "optimized/gpu/backends.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "core/kernels.h"
#include "core/text.h"
#include "optimized/gpu/staging.h"

namespace seqparity::gpu {
namespace {

/// The entries that every method fills, for when there is no device to ask.
template <class T>
Kernels<T> declared_kernels() {
  const auto nothing = [](const auto&... /*arguments*/) {};
  return {.gru = {nothing, nothing},
          .lstm = {nothing, nothing},
          .lstm_step = {nothing, nothing},
          .seq_concat = {nothing, nothing},
          .outer_product = {nothing, nothing}};
}

/// What a method declares, with nothing to run it.
Backend declaration_of(Method method) {
  static const Kernels<float> float32 = declared_kernels<float>();
  static const Kernels<double> float64 = declared_kernels<double>();
  const char* name = method == Method::cuda ? "cuda" : method == Method::cublas ? "cublas" : "cublas-tf32";
  Backend backend = make_backend(name, float32, float64);
  // cuBLAS chooses its order of summation by the number of rows.
  backend.claims = method == Method::cuda
                       ? all_claims()
                       : std::vector{Claim::rerun, Claim::threads, Claim::inference, Claim::gradient_subset};
  if (method == Method::cublas_tf32) {
    // Everywhere else it is `cublas`.
    std::erase_if(backend.supports, [](const Support& support) {
      return support.dtype != DType::float32 || !support.layer->recurrent;
    });
    for (Support& support : backend.supports) support.contract = "tf32";
  }
  return backend;
}

void run_on(Device& device, const Call& call, bool backward) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const Backend on_device = make_backend("", device.float32(), device.float64());
  StagedCall staged(device, call, backward);
  try {
    (backward ? on_device.backward : on_device.forward)(staged.call());
  } catch (const Error&) {
    // If a kernel has faulted, that is the cause. cuBLAS says only that it could not run.
    device.wait();
    throw;
  }
  staged.finish();
}

/// Throws Error with `if_missing` if there is no such file.
std::string find_module(std::string_view file, std::string_view if_missing) {
  std::error_code ignored;
  const char* chosen = std::getenv("SEQPARITY_MODULE_DIR");
  const std::filesystem::path folder =
      chosen != nullptr ? std::filesystem::absolute(chosen, ignored)
                        : std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() /
                              SEQPARITY_MODULES_FROM_BIN;
  const std::filesystem::path path = (folder / file).lexically_normal();
  if (std::filesystem::exists(path, ignored)) return path;
  throw Error(text(if_missing, ": there is no ", file, " in ",
                   chosen != nullptr ? "SEQPARITY_MODULE_DIR" : "the program's " SEQPARITY_MODULES_FROM_BIN));
}

/// The backend on the module that find() names, or one that says why there is none.
template <class Find>
Backend try_to_load(Method method, const Find& find) {
  try {
    return backend_on(load_device(find(), method), method);
  } catch (const Error& error) {
    Backend backend = declaration_of(method);
    backend.unavailable = error.what();
    backend.forward = backend.backward = [error](const Call&) { throw Error(error); };
    return backend;
  }
}

}  // namespace

Device& load_device(const std::string& path, Method method) {
  // Never closed, because a Saved may hold objects of the module's.
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "seqparity_gpu_device") : nullptr;
  if (entry == nullptr) throw Error(text("the GPU module cannot be loaded: ", dlerror()));
  return *reinterpret_cast<decltype(&seqparity_gpu_device)>(entry)(SEQPARITY_VERSION, method);
}

Backend backend_on(Device& device, Method method) {
  Backend backend = declaration_of(method);
  backend.code_path = device.name();
  backend.forward = [&device](const Call& call) { run_on(device, call, false); };
  backend.backward = [&device](const Call& call) { run_on(device, call, true); };
  return backend;
}

Backend backend(Method method) {
  return try_to_load(method, [] {
    std::string path = find_module("gpu.so", "built without CUDA");
    // Asked first because the module brings in cuBLAS, which is slow to load.
    if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
      throw Error("no NVIDIA driver: libcuda.so.1 cannot be loaded");
    }
    return path;
  });
}

Backend emulated_backend(Method method) {
  Backend backend = try_to_load(method, [] { return find_module("emulated.so", "only for the tests"); });
  backend.name += "-emulated";
  return backend;
}

}  // namespace seqparity::gpu
