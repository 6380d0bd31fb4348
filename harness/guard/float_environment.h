#pragma once

#include <cfenv>
#include <vector>

#include "cases/finding.h"

namespace seqparity {

/// Lives around a kernel call. Whatever rounding mode or flushing the kernel leaves behind is reported, and
/// then undone, since it must not reach the judge.
class FloatEnvironment {
 public:
  /// `findings` may be null. The kernel runs in `own`, or else in the caller's environment.
  FloatEnvironment(Direction direction, std::vector<Finding>* findings, const std::fenv_t* own = nullptr);
  ~FloatEnvironment();
  FloatEnvironment(const FloatEnvironment&) = delete;
  FloatEnvironment& operator=(const FloatEnvironment&) = delete;

 private:
  Direction direction_;
  std::vector<Finding>* findings_;
  std::fenv_t callers_{};
  bool rounded_to_nearest_ = true;
  bool kept_subnormals_ = true;
};

}  // namespace seqparity
