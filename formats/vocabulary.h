#pragma once

#include <map>
#include <string>

#include "cases/case.h"
#include "cases/finding.h"

namespace seqparity {

/// The words in which a finding speaks to a kernel's author: their convention's names for tensors and gates.
/// A finding's other fields keep ours, which waivers and reports go by.
class Vocabulary {
 public:
  explicit Vocabulary(const Layer& layer, Convention convention = Convention::paddle);

  Convention convention() const { return convention_; }
  std::string tensor(const std::string& ours) const;
  std::string gate(char ours) const;
  /// "sequence 3, step 5, gate z, column 17", of an element of one of our tensors.
  std::string position(const std::string& tensor, Position position) const;
  /// "output at sequence 3, step 5, column 17: got ..."
  std::string miss(const std::string& tensor, Miss miss) const;

 private:
  Position translated(const std::string& tensor, Position position) const;

  Convention convention_;
  std::map<std::string, std::string> tensors_;
};

}  // namespace seqparity
