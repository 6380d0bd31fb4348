#pragma once

#include "diagnosis/diagnosis.h"
#include "harness/worker/case_runner.h"

// On one small case, several explanations can fit by chance. With the kernel at hand there is more evidence
// to be had: other cases like the failing one, and the same case called in other ways.

namespace seqparity {

std::optional<Explanation> find_cause(const Backend& backend, CaseRunner& runner, const Case& failing,
                                      const Finding& finding, double timeout);

/// Whether a cause that find_cause() gave also accounts for another failing case.
bool still_fits(const Backend& backend, CaseRunner& runner, const Case& failing, const Explanation& cause,
                double timeout);

}  // namespace seqparity
