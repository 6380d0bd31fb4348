#include "core/sequence_to_batch.h"

#include <algorithm>
#include <numeric>

#include "core/shape.h"

namespace seqparity {

void sequence_to_batch(Offsets offsets, bool reverse, BatchLayout& layout) {
  validate_offsets("offsets", offsets);
  const auto length = [&](Index sequence) { return offsets[sequence + 1] - offsets[sequence]; };

  std::vector<Index>& order = layout.batch_order;
  order.resize(offsets.size() - 1);
  std::iota(order.begin(), order.end(), Index{0});
  // std::stable_sort would allocate.
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return length(a) != length(b) ? length(a) > length(b) : a < b; });

  layout.batch_offsets.assign(1, 0);
  layout.batch_rows.clear();
  layout.batch_rows.reserve(offsets[offsets.size() - 1]);
  const Index longest = order.empty() ? 0 : length(order.front());
  for (Index step = 0; step < longest; ++step) {
    for (const Index sequence : order) {
      if (length(sequence) <= step) break;
      layout.batch_rows.push_back(reverse ? offsets[sequence + 1] - 1 - step : offsets[sequence] + step);
    }
    layout.batch_offsets.push_back(std::ssize(layout.batch_rows));
  }
}

BatchLayout sequence_to_batch(Offsets offsets, bool reverse) {
  BatchLayout layout;
  sequence_to_batch(offsets, reverse, layout);
  return layout;
}

}  // namespace seqparity
