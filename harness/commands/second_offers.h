#pragma once

#include <map>

#include "cases/case.h"
#include "cases/finding.h"

namespace seqparity {

/// A sample of the cases that a kernel took, took in part or declined, to offer again at the end of a run. A
/// kernel that answers otherwise then has stopped working or refuses at random, so its skips are no limits.
class SecondOffers {
 public:
  struct Offer {
    Case subject;  ///< Without its experiment.
    std::string skipped;
    std::vector<std::string> not_judged;

    /// How a second outcome differs from the first, in one line; empty if it does not.
    std::string difference(const Outcome& again) const;
  };

  /// Keeps the 1st, 2nd, 4th ... 64th case of each layer and type that got this kind of answer.
  void note(const Case& subject, const Outcome& outcome);
  const std::vector<Offer>& offers() const { return offers_; }

 private:
  std::map<std::pair<const Layer*, DType>, std::map<std::string, Index>> answers_;
  std::vector<Offer> offers_;
};

}  // namespace seqparity
