#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layers/data_format.h"

namespace seqparity {

/// How a library states a layer whose tensors are ours, under other names and in other shapes.
struct LibraryTerms {
  struct Tensor {
    std::string ours, name;
    /// The axes after those of the sequences and steps, each as the sizes that multiply to it: "HR K V".
    std::string axes;
    std::string axes_instead;  ///< Where Extent::instead applies.
    bool narrow = false;       ///< It has the case's own type, though ours is wide.
    bool broadcasts = false;   ///< One column may stand for all.
  };

  struct Attribute {
    enum class Kind : std::uint8_t {
      same,      ///< Ours that `of` names.
      product,   ///< Of the counts whose sizes `of` lists.
      switches,  ///< Says which switching inputs there are. `of` lists its values; each input is one bit.
      hint,      ///< It changes no result.
    };

    std::string name;
    Kind kind = Kind::same;
    std::string of;
    bool zero_is_default = false;
  };

  /// Sizes are read off the required inputs, in this order.
  std::vector<Tensor> tensors;
  /// Each product brings at most one count that those before it lack. What none states is read off shapes.
  std::vector<Attribute> attributes;
  Layout layout = Layout::packed;  ///< The usual one.
  std::string offsets = "offsets";
  bool packed_as_one = false;  ///< Packed rows have an axis of size 1 before them.
  /// Without an initial state, the final one has the case's own type.
  bool state_type_is_given = false;
  /// Those that its kernels take with either value, unless they say not.
  std::vector<std::string> free_flags;
  std::vector<std::string> unjudged;  ///< Its outputs that we lack.
};

}  // namespace seqparity
