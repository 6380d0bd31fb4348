#include "selftest/kernels/raw_access.h"

#include <csignal>
#include <cstdint>

namespace seqparity::selftest {

__attribute__((noinline, no_sanitize("address", "undefined"))) float raw_load(const float* base,
                                                                              Index index) {
  return static_cast<const volatile float*>(base)[index];
}

__attribute__((noinline, no_sanitize("address", "undefined"))) void raw_store(float* base, Index index,
                                                                              float value) {
  static_cast<volatile float*>(base)[index] = value;
}

void aligned_load(const float* address) {
#ifdef __x86_64__
  asm volatile("movaps (%0), %%xmm0" : : "r"(address) : "xmm0", "memory");
#else
  // Other processors have no such instruction.
  if (reinterpret_cast<std::uintptr_t>(address) % 16 != 0) std::raise(SIGBUS);
#endif
}

}  // namespace seqparity::selftest
