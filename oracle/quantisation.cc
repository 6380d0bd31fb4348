#include "oracle/quantisation.h"

#include <algorithm>

namespace seqparity::oracle {
namespace {

/// A little over, since the scale and the division by it are rounded in float32.
constexpr double kHalfStep = 0.5001;
constexpr double kWeightLevels = 127;
/// PyTorch takes no finer step.
constexpr double kFinestStep = 6.1e-5;

}  // namespace

void Range::include(const Ball& value) {
  low = value.finite() ? std::min(low, value.low()) : -kInfinity;
  high = value.finite() ? std::max(high, value.high()) : kInfinity;
}

void Range::include(const Tensor* values) {
  for (Index at = 0; values != nullptr && at < values->size(); ++at) include({element(*values, at), 0});
}

double data_error(const Contract& contract, const Range& range) {
  if (contract.levels == 0) return 0;
  return kHalfStep * std::max((range.high - range.low) / contract.levels, kFinestStep);
}

double weight_error(const Contract& contract, const Case& subject, std::string_view weight) {
  if (contract.levels == 0 || contract.exact_weights) return 0;
  Range range;
  for (const auto& [name, tensor] : subject.tensors) {
    const TensorSpec& spec = subject.layer->tensor(name);
    if (spec.role == Role::input && spec.content == subject.layer->tensor(weight).content)
      range.include(&tensor);
  }
  return kHalfStep * std::max(-range.low, range.high) / kWeightLevels;
}

double permutation_error(const Contract& contract) {
  return contract.levels == 0 || contract.exact_weights ? 0 : kHalfStep / kWeightLevels;
}

}  // namespace seqparity::oracle
