#pragma once

#include <algorithm>
#include <string_view>

#include "oracle/ball.h"
#include "oracle/contract.h"

namespace seqparity::oracle {

// Dynamic quantisation, as ONNX Runtime and PyTorch do it. The data of a product is rounded to the nearest of
// equal steps across its range, which includes zero. Zero stays exact, and so do the integer sums.

/// The interval that holds zero and some values.
struct Range {
  double low = 0;
  double high = 0;

  void include(const Ball& value);
  /// May be null.
  void include(const Tensor* values);
  /// In place of an absent input weight, a library gets a signed permutation, and so inputs of either sign.
  Range with_any_signs() const { return {std::min(low, -high), std::max(high, -low)}; }
};

/// The ranges of a layer's input and of its hidden state, over all sequences and steps of a call. Libraries
/// take the state's at each step, but differ in which rows share one.
struct Ranges {
  Range input, state;
};

/// How far a value in that range may be moved. Zero under other contracts.
double data_error(const Contract& contract, const Range& range);

/// The same for one of the case's weights, which has 8 symmetric bits across the largest element of its kind.
double weight_error(const Contract& contract, const Case& subject, std::string_view weight);

/// The relative error of the permutation that a library gets in place of an absent input weight.
double permutation_error(const Contract& contract);

/// With that much more room, unless it is exactly zero, which lies on every grid.
inline Ball on_grid(const Ball& value, double error) {
  return error == 0 || value.mag() == 0 ? value : Ball{value.mid, value.rad + error};
}

}  // namespace seqparity::oracle
