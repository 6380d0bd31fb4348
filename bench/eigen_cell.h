#pragma once

#include <functional>

#include "core/view.h"

namespace seqparity::bench {

/// Takes one step, and gives the hidden row.
using CellStep = std::function<const float*(const float* input)>;

struct CellShape {
  Index inputs, width;
  bool held_out;  ///< Nothing was tuned on it.
};

inline constexpr CellShape kCellShapes[] = {
    {1, 16, false}, {1, 20, false}, {8, 32, false}, {40, 64, false}, {64, 96, false}, {64, 128, false},
    {2, 24, true},  {1, 40, true},  {16, 48, true}, {24, 80, true},  {32, 112, true}};

/// A cell of fixed size in Eigen, for one of kCellShapes. `weights` are the rows of the input weight, then
/// those of the recurrent weight, then the bias. A GRU has linear_before_reset, and no bias inside the reset.
CellStep eigen_cell(Index gates, CellShape shape, const float* weights);

}  // namespace seqparity::bench
