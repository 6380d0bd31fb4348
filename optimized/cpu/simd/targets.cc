#include <hwy/targets.h>

#include <atomic>
#include <cstdlib>
#include <string>

#include "core/text.h"
#include "optimized/cpu/simd/routines.h"

namespace seqparity::optimized {

extern const Target kAvx512, kAvx2, kNeon, kPortable;

namespace {

std::atomic<const Target*> chosen = nullptr;

const Target& target_from_environment() {
  const char* wanted = std::getenv("SEQPARITY_SIMD");
  if (wanted == nullptr || *wanted == '\0') return *runnable_targets().front();
  std::vector<std::string> names;
  for (const Target* target : runnable_targets()) {
    if (target->name == wanted) return *target;
    names.emplace_back(target->name);
  }
  throw Error(
      text("SEQPARITY_SIMD must be one of ", join(names), " on this machine, but is ", in_quotes(wanted)));
}

}  // namespace

const std::vector<const Target*>& runnable_targets() {
  static const std::vector<const Target*> targets = [] {
    std::vector<const Target*> found;
#if defined(__x86_64__)
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) found.push_back(&kAvx512);
    if ((hwy::SupportedTargets() & HWY_AVX2) != 0) found.push_back(&kAvx2);
#elif defined(__aarch64__)
    found.push_back(&kNeon);
#endif
    found.push_back(&kPortable);
    return found;
  }();
  return targets;
}

const Target& current_target() {
  if (chosen.load() == nullptr) chosen.store(&target_from_environment());
  return *chosen.load();
}

void use_target(const Target& target) { chosen.store(&target); }

}  // namespace seqparity::optimized
