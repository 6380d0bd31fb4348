#pragma once

#include "reports/report.h"

// The rule of evidence: what a row needs, besides having no failure, before it may conform. It holds for each
// layer, type and direction apart. docs/verdicts.md states it for users. The functions that require
// something take a row whose `evidence` is set.

namespace seqparity {

/// Starts a row of `check` or `fuzz`, which needs passes in each essential class that the limits allow.
void require_coverage(Row& row, const Support& support);

/// Notes what the outcome of a case that the user chose leaves undecided. `coarsest` is the contract's, and
/// `support` is null for a result that was computed elsewhere.
void require_decided(Row& row, const Case& subject, const Outcome& outcome, double coarsest,
                     const Support* support);

/// Part of record().
void count_evidence(Row& row, const Layer& layer, const Outcome& outcome);
bool is_in_every_class(const Row& row, const Outcome& outcome);

/// Whether a call that breaks this property gives no result.
bool ends_the_call(const std::string& property);
/// Whether a direction has a pass, or waived failures account for its having none.
bool has_passed(const Row& row, Direction direction);

/// Whether the row's type was left open, and the kernel took no case of it.
bool is_left_out(const Row& row);

/// What is missing and what the user can do about it, each in one line. Empty if there is enough evidence.
std::vector<std::string> missing_evidence(const Row& row);
/// What only a backend's rows together can lack.
std::vector<std::string> missing_evidence(const BackendReport& backend);

/// The features with which a direction was never decided, though it was without them. Backward leaves out
/// those that forward has.
std::vector<std::string> unjudged_features(const Row& row, Direction direction);

/// A remark for each direction of a single case in which there was nothing to compute.
std::vector<std::string> hollow_passes(const Row& row, const Judgement& judgement);

/// "h_n, c_n", in the kernel's own names.
std::string listed_names(const Row& row, const std::vector<std::string>& tensors);

}  // namespace seqparity
