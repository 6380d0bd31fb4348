#include "formats/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

Index usable_memory() {
  auto bytes = static_cast<rlim_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur);
  if (rlim_t container = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> container)
    bytes = std::min(bytes, container);
  return static_cast<Index>(bytes);
}

}  // namespace

Index default_memory_limit() {
  static const Index limit = usable_memory() / 2;
  return limit;
}

std::string describe_bytes(Index bytes) {
  constexpr std::array<const char*, 7> kUnits = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.3g %s", amount, kUnits.at(unit));
  return digits.data();
}

void require_memory(Index needed, Index limit) {
  if (needed <= limit) return;
  throw Error(text("the work needs about ", describe_bytes(needed), " of memory, but the limit is ",
                   describe_bytes(limit), " (--max-memory)"));
}

}  // namespace seqparity
