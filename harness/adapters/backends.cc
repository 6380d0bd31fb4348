#include "harness/adapters/backends.h"

#include "core/error.h"
#include "core/text.h"
#include "optimized/cpu/backends.h"
#include "optimized/gpu/backends.h"
#include "reference/backend.h"
#include "selftest/kernels/kernels.h"

namespace seqparity {
namespace {

struct Entry {
  std::string name;
  Backend (*make)();
  bool only_by_name = false;
};

const std::vector<Entry>& entries() {
  static const std::vector<Entry> list = {
      {"reference", reference::backend},
      {"openblas", openblas::backend},
      {"cpu", cpu::backend},
      {"cpu-stream", cpu::stream_backend, true},
      {"cublas", [] { return gpu::backend(gpu::Method::cublas); }},
      {"cublas-tf32", [] { return gpu::backend(gpu::Method::cublas_tf32); }},
      {"cuda", [] { return gpu::backend(gpu::Method::cuda); }},
      {"cublas-emulated", [] { return gpu::emulated_backend(gpu::Method::cublas); }, true},
      {"cublas-tf32-emulated", [] { return gpu::emulated_backend(gpu::Method::cublas_tf32); }, true},
      {"cuda-emulated", [] { return gpu::emulated_backend(gpu::Method::cuda); }, true},
  };
  return list;
}

}  // namespace

std::vector<std::string> built_in_backends() {
  std::vector<std::string> names;
  for (const Entry& entry : entries()) {
    if (!entry.only_by_name) names.push_back(entry.name);
  }
  return names;
}

Backend find_backend(const std::string& name) {
  for (const Entry& entry : entries()) {
    if (entry.name == lower_case(name)) return entry.make();
  }
  std::vector<std::string> known = built_in_backends();
  if (name.find('/') == std::string::npos) throw Error(unknown_name("backend", name, known));
  for (const SelftestKernel& kernel : selftest_kernels()) {
    if (kernel.backend.name == name) return kernel.backend;
    known.push_back(kernel.backend.name);
  }
  throw Error(unknown_name("backend", name, known));
}

}  // namespace seqparity
