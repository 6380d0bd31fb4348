#pragma once

#include "cases/backend.h"
#include "cases/finding.h"
#include "formats/vocabulary.h"
#include "oracle/contract.h"

namespace seqparity {

/// How one backend's results are judged.
struct Judging {
  Contract contract;
  /// Backward has a forward pass of its own, so the returned outputs cannot anchor it.
  bool recomputes_forward = false;
  decltype(Backend::as_given) as_given;

  Judgement judge(const Case& asked, const Result& result, bool random_data = false) const;
};

/// The finding for a failed or suspect tensor.
Finding finding_for(const TensorJudgement& tensor, std::string property, const Vocabulary& names);

/// One finding for each direction that is outside the bound.
std::vector<Finding> bound_findings(const Judgement& judgement, const Vocabulary& names);

/// A warning if an output lies outside the range that its activations imply.
std::optional<Finding> range_finding(const Case& subject, const Result& result, const Contract& contract,
                                     const Vocabulary& names);

/// Equal bits, but for NaN payloads.
bool same_bits(const Tensor& a, const Tensor& b);

/// The warning for a tensor that is suspect, with advice if the result passes as that of a chunked kernel.
Finding suspect_finding(const TensorJudgement& suspect, const Case& subject, const Result& result,
                        const Contract& contract, const Vocabulary& names);

}  // namespace seqparity
