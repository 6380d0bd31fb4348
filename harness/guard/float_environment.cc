#include "harness/guard/float_environment.h"

#include <limits>

#include "core/text.h"

namespace seqparity {
namespace {

// The modes are found by computing, since std::fegetround() does not see x86's vector unit.

bool rounds_to_nearest() {
  const volatile float one = 1;
  const volatile float little = 0x1p-30F;
  const volatile float above = one + little;
  const volatile float below = one - little;
  return above == below;
}

bool keeps_subnormals() {
  const volatile float least_normal = std::numeric_limits<float>::min();
  const volatile float half = least_normal / 2;
  return half * 2 == least_normal;
}

}  // namespace

FloatEnvironment::FloatEnvironment(Direction direction, std::vector<Finding>* findings,
                                   const std::fenv_t* own)
    : direction_(direction), findings_(findings) {
  std::fegetenv(&callers_);
  if (own != nullptr) std::fesetenv(own);
  rounded_to_nearest_ = rounds_to_nearest();
  kept_subnormals_ = keeps_subnormals();
}

FloatEnvironment::~FloatEnvironment() {
  const bool rounding_changed = rounds_to_nearest() != rounded_to_nearest_;
  const bool flushing_changed = keeps_subnormals() != kept_subnormals_;
  std::fesetenv(&callers_);
  if (findings_ == nullptr || !(rounding_changed || flushing_changed)) return;
  // Some libraries turn flushing on for good, on purpose.
  findings_->push_back(
      {.severity = rounding_changed ? Severity::failure : Severity::warning,
       .property = "float_modes_restored",
       .direction = direction_,
       .message = text(name_of(direction_), " returned with ",
                       rounding_changed ? "another rounding mode" : "the flushing of subnormals switched"),
       .explanation = "changes_float_modes",
       .diagnosis = "it changes the thread's floating-point modes, and so the caller's own results"});
}

}  // namespace seqparity
