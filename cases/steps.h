#pragma once

#include <vector>

#include "cases/backend.h"
#include "core/sequence_to_batch.h"
#include "layers/graph.h"

namespace seqparity {

/// The order in which the interpreters of a Graph take a case's rows: step by step, over the sequences that
/// are still live, the longest first. Without a recurrence there is one step, with all the rows.
class Steps {
 public:
  /// `offsets_in` gives the values of an offsets input by its name.
  Steps(const Layer& layer, const Attributes& attributes, const Sizes& sizes, bool streaming,
        const Graph& graph, const std::function<Offsets(const std::string&)>& offsets_in);
  Steps(const Case& subject, const Sizes& sizes, const Graph& graph);

  Index count() const { return layout_.steps(); }
  Index rows() const { return std::ssize(layout_.batch_rows); }
  /// The most rows of any step.
  Index most_live() const { return count() == 0 ? 0 : live(0); }
  Index live(Index step) const { return layout_.live(step); }
  Index batch_row(Index step, Index rank) const { return layout_.batch_offsets[step] + rank; }
  Index row(Index step, Index rank) const { return layout_.batch_rows[batch_row(step, rank)]; }

  // Only with a recurrence.
  Index sequences() const { return std::ssize(layout_.batch_order); }
  Index sequence(Index rank) const { return layout_.batch_order[rank]; }
  Index length(Index rank) const { return offsets_[sequence(rank) + 1] - offsets_[sequence(rank)]; }

  // Only with a joined input.
  struct Origin {
    const std::string* tensor;
    Index row;
  };
  const Origin& origin(Index row) const { return origins_[row]; }

  struct Run {
    Index first, size;
  };
  /// The runs of elements that one softmax covers, in a value of this width. None for another function.
  std::vector<Run> softmax_runs(Activation function, Index width) const;

 private:
  std::vector<Index> offsets_;
  BatchLayout layout_;
  std::vector<Origin> origins_;
};

}  // namespace seqparity
