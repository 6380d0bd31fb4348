#pragma once

#include <map>
#include <string>

#include "tests/oracle/rules/kernel.h"

namespace seqparity::simulated {

/// Row-major, by name.
using Held = std::map<std::string, std::vector<Value>>;

/// Every real output and gradient of a gru, lstm, lstm_step, rnn or outer_product, from the equations of
/// docs/layers.md. The case has one sequence or row, is not reversed, and has every optional tensor but
/// `input_weight` and `projection_weight`, which it may have, and the final states' gradients.
Held run_layer(Kernel& kernel, const Case& subject);

}  // namespace seqparity::simulated
