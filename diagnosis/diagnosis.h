#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/case.h"
#include "oracle/contract.h"

namespace seqparity {

struct Explanation {
  std::string id;     ///< Such as "attribute:origin_mode". Reports and waivers use it.
  std::string words;  ///< Such as "matches with origin_mode=true".
};

/// The known explanations that fit a result which failed, the most specific first. With `only`, just that one
/// is tried, and it is enough that the result does not contradict it.
std::vector<Explanation> explain(const Case& subject, const Result& result, const Contract& contract,
                                 const std::string& only = "");

/// For when the kernel cannot be run again: the best explanation, whose words name any rivals that fit as
/// well.
std::optional<Explanation> explain_alone(const Case& subject, const Result& result, const Contract& contract);

}  // namespace seqparity
