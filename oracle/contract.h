#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cases/case.h"

namespace seqparity {

/// What a kernel promises about its rounding.
struct Contract {
  std::string name;
  DType storage = DType::float32;
  double acc = 0;       ///< Unit roundoff inside sums.
  double elem = 0;      ///< Unit roundoff of stored values.
  double operand = 0;   ///< Relative change allowed to an operand of a matrix product.
  double act = 0;       ///< Absolute error of sigmoid and tanh.
  double tiny = 0;      ///< What one underflow may lose.
  double huge = 0;      ///< From here on a value may overflow.
  double coarsest = 0;  ///< The coarsest resolution that may pass.
  bool fused = true;    ///< A narrow type rounds whole tensors only, not every operation.

  bool narrow() const { return elem > acc; }
};

/// Each allows more rounding than those before it, but for float64.
const std::vector<Contract>& standard_contracts();

/// A standard contract's name, optionally with a stated activation error: "float32:act=3.3e-6". Throws Error.
Contract parse_contract(std::string_view name);

/// The case's own contract, or else `declared`, or else that of the case's type.
Contract contract_for(const Case& subject, std::string_view declared = {});

}  // namespace seqparity
