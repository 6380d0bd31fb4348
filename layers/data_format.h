#pragma once

#include "core/view.h"

namespace seqparity {

/// Whose names, shapes and gate order a layer's tensors have. `paddle` is our own.
enum class Convention { paddle, onnx, pytorch, keras, fla };

/// How the rows of a ragged batch are stored.
enum class Layout {
  packed,       ///< Back to back, sequence after sequence, with offsets.
  time_major,   ///< [steps, N, ...], padded, with lengths.
  batch_major,  ///< [N, steps, ...], padded, with lengths.
};

/// The form in which a kernel or a file has its tensors. formats/conventions.h translates.
struct DataFormat {
  Convention convention = Convention::paddle;
  Layout layout = Layout::packed;
  Index steps = 0;  ///< The padded length, if it is more than the longest sequence's.

  bool native() const { return convention == Convention::paddle && layout == Layout::packed; }
  bool operator==(const DataFormat&) const = default;
};

}  // namespace seqparity
