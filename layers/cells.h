#pragma once

#include "layers/equations.h"

namespace seqparity {

// Equations that two layers share.

/// From the previous hidden row. `state_bias` is only read with linear_before_reset.
void gru_equations(Equations& cell, Value previous, const WeightView& gate_weight,
                   const WeightView& state_weight);

/// The terms of the sum of each of the gates g, i, f and o, but for the peepholes.
using GateTerms = std::vector<std::vector<Value>>;
/// The new cell, and the hidden row that follows from it.
Value lstm_cell(Equations& cell, GateTerms& terms, const std::vector<Value>& peephole, Value previous);
Value lstm_hidden(Equations& cell, GateTerms& terms, const std::vector<Value>& peephole, Value new_cell);

}  // namespace seqparity
