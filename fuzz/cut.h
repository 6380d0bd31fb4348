#pragma once

#include <vector>

#include "cases/case.h"

// Smaller cases made of parts of a case.

namespace seqparity::fuzz {

struct RowRange {
  Index first = 0;
  Index count = 0;
};

/// Some rows of one sequence: a range within it for each of the layer's offsets inputs.
struct Piece {
  Index sequence = 0;
  std::vector<RowRange> ranges;
};

/// Each sequence, whole. Those of a stream are the ones that its offsets name.
std::vector<Piece> pieces_of(const Case& subject);

/// A case whose sequences are these pieces.
Case cut(const Case& subject, const std::vector<Piece>& pieces);
/// The matching part of one of the case's or its result's real tensors, which must not be in batch order.
Tensor cut(const Case& subject, const TensorSpec& spec, const Tensor& tensor,
           const std::vector<Piece>& pieces);
/// The rows of the tensor that the pieces cover.
std::vector<Index> rows_of(const Case& subject, const TensorSpec& spec, const std::vector<Piece>& pieces);

/// The case with only `count` columns, from `first` on, of each block that the size `symbol` measures.
Case narrowed(const Case& subject, char symbol, Index first, Index count);

}  // namespace seqparity::fuzz
