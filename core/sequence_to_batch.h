#pragma once

#include <vector>

#include "view.h"

namespace seqparity {

/// A ragged batch regrouped by step. Sequences are ranked by descending length, ties by index, and step n
/// holds row n of each sequence longer than n, in rank order.
struct BatchLayout {
  std::vector<Index> batch_offsets;  ///< [longest length + 1]: the first batch row of each step
  std::vector<Index> batch_rows;     ///< [T]: batch row to input row
  std::vector<Index> batch_order;    ///< [N]: rank to sequence

  Index steps() const { return static_cast<Index>(batch_offsets.size()) - 1; }
  /// How many sequences are longer than `step`. They hold the first ranks.
  Index live(Index step) const { return step < steps() ? batch_offsets[step + 1] - batch_offsets[step] : 0; }
};

/// With `reverse`, rows are counted from each sequence's end. Throws Error on bad offsets.
BatchLayout sequence_to_batch(Offsets offsets, bool reverse = false);

/// The same, reusing the memory of `layout`.
void sequence_to_batch(Offsets offsets, bool reverse, BatchLayout& layout);

}  // namespace seqparity
