#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cases/task.h"
#include "formats/vocabulary.h"
#include "oracle/contract.h"

namespace seqparity {

/// A result with its judgement, and the words in which to explain it.
struct JudgedResult {
  const Case& subject;
  const Result& result;
  const Contract& contract;
  const Judgement& judgement;
  const Vocabulary& names;
};

/// The explanations that fit a result which failed, the most specific first. With `confirm`, just that one is
/// tried, and it is enough that the result does not contradict it.
std::vector<Explanation> explain(const JudgedResult& failed, const std::optional<Explanation>& confirm = {});

/// For when the kernel cannot be run again: the best explanation, whose words name any rivals that fit as
/// well. It may have nothing but a site.
std::optional<Explanation> explain_alone(const JudgedResult& failed);

// On one small case, several explanations can fit by chance. With the kernel at hand there is more evidence
// to be had: other cases like the failing one, and the same case called in other ways.

struct KernelAtHand {
  const Backend& backend;
  std::function<Outcome(const Case&, const Task&)> perform;
};

/// It may have nothing but a site.
std::optional<Explanation> find_cause(const KernelAtHand& kernel, const Case& failing,
                                      const Finding& finding);

/// Whether a cause that find_cause() gave also accounts for another failing case.
bool still_fits(const KernelAtHand& kernel, const Case& failing, const Explanation& cause);

/// Names a contract with the option `chunk`, or with a longer chunk, if a result `meets` one.
std::optional<Explanation> chunk_advice(const Case& subject, const Contract& contract,
                                        const std::function<bool(const Contract&)>& meets);

}  // namespace seqparity
