#include "reports/machine.h"

#include <sys/utsname.h>

#include <array>
#include <cstring>
#include <thread>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "core/text.h"

namespace seqparity {
namespace {

/// Empty where the processor does not tell.
std::string cpu_brand() {
  std::array<char, 49> brand{};
#if defined(__x86_64__)
  std::array<unsigned, 4> part{};
  for (std::size_t i = 0; i < 3; ++i) {
    if (__get_cpuid(0x80000002 + i, part.data(), &part[1], &part[2], &part[3]) == 0) break;
    std::memcpy(&brand[i * sizeof(part)], part.data(), sizeof(part));
  }
#endif
  return join(split(brand.data(), ' '), " ");
}

}  // namespace

Machine this_machine() {
  utsname system{};
  uname(&system);
  const std::string brand = cpu_brand();
  const std::string release = system.release;
  // What follows the version number is free text, and can name the kernel's builder.
  const std::string version = release.substr(0, release.find_first_not_of("0123456789."));
  return {.cpu = brand.empty() ? system.machine : brand,
          .cores = std::thread::hardware_concurrency(),
          .os = text(system.sysname, " ", version, " ", system.machine)};
}

}  // namespace seqparity
