#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cases/case.h"

namespace seqparity {

/// The part of a layer that a kernel implements. By default, all of it. Cases are drawn inside the limits,
/// and any other case is skipped.
struct Limits {
  /// The values that it takes, spelled as in the AttributeSpec. An attribute that is not here may have any.
  std::map<std::string, std::vector<std::string>> attributes;
  std::vector<std::string> absent;  ///< Optional inputs and upstream gradients that it does not take.

  std::vector<Index> widths;  ///< Empty means any that the next two allow.
  Index width_multiple = 1;
  Index max_width = 0;              ///< Here and below, 0 means no limit.
  std::vector<Index> input_widths;  ///< The columns of `input` that it takes. Empty means any.
  Index max_sequences = 0;
  Index max_steps = 0;

  bool empty_sequences = true;  ///< Also a batch of no sequences.
  bool unequal_lengths = true;
  bool unsorted_lengths = true;  ///< If not, no sequence is longer than the one before it.
  bool accumulate = true;
  bool misaligned = true;  ///< If not, every tensor starts on a page.

  bool takes(const std::string& attribute, const std::string& value) const;
  bool takes_width(Index width) const;

  /// What is ruled out, each in the words of a skip: "takes no empty sequences".
  std::vector<std::string> exclusions(const Layer& layer) const;
  /// The first of those that a valid case meets.
  std::optional<std::string> exclusion_of(const Case& subject) const;
};

}  // namespace seqparity
