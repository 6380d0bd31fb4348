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
  double grid = 0;      ///< The step of a fixed-point state.
  /// With dynamic quantisation, the steps across the range of a product's data. Ranges couple the sequences.
  int levels = 0;
  bool exact_weights = false;  ///< With it, the case's weights are quantised already.

  Index chunk = 0;  ///< The most steps that a kernel takes at once, by the layer's chunk_equations.
  /// Only for diagnosis: a value that should be wide, but may be rounded to bfloat16.
  std::string narrowed;

  bool narrow() const { return elem > acc; }
  /// Whether its errors may lean one way or be shared, so that sums have no statistical bound.
  bool biased() const { return operand > 0 || grid > 0 || levels > 0; }
  /// Its name without the options.
  std::string base() const { return name.substr(0, name.find(':')); }
};

/// Each allows more rounding than those before it, but for float64.
const std::vector<Contract>& standard_contracts();

/// Beside the standard ones, which are about floating point.
const Contract& int8_dynamic();

/// A contract's name, with any options: "float32:act=3.3e-6:grid=2^-16". Throws Error.
Contract parse_contract(std::string_view name);

/// The case's own contract, or else `declared`, or else that of the case's type.
Contract contract_for(const Case& subject, std::string_view declared = {});

}  // namespace seqparity
