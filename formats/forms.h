#pragma once

#include "formats/conventions.h"

// Which tensors another library has, and which of ours each of them holds.

namespace seqparity {

struct Form : LibraryTensor {
  enum class Kind : std::uint8_t { verbatim, boundaries, ragged, state, weight, projection, bias, peephole };
  Kind kind = Kind::verbatim;
  std::string biases;                        ///< Which of the two it holds: "1", "2" or "12".
  std::string single_name;                   ///< Its name in a single layer.
  std::vector<std::string> own;              ///< Its `natives` in a single layer.
  std::vector<std::string> suffixes = {""};  ///< Of the parts of a network that it holds, in its order.
  /// Only in a layer with heads: as in LibraryTerms::Tensor.
  std::string axes, axes_instead;
  bool broadcasts = false;

  bool returned() const { return role == Role::output || role == Role::gradient; }
};

/// The tensors of library_tensors().
std::vector<Form> forms_of(const Layer& layer, const DataFormat& data_format);

/// A convention's blocks in its order, each by our letter. `ours` is the `blocks` of one of the layer's
/// tensors.
std::string block_order(const Layer& layer, std::string_view ours, Convention convention);

}  // namespace seqparity
