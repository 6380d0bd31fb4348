#pragma once

#include "golden/verify.h"
#include "harness/commands/settings.h"
#include "harness/worker/case_runner.h"
#include "reports/report.h"

// The commands that take their cases from the user.

namespace seqparity {

/// Judges a result that was computed elsewhere, under the name `source`. It has two readings if it gives two
/// answers for one tensor. With `forward_only`, gradients need
/// not be there, and are not judged if they are.
void judge_result(const Case& subject, std::vector<Result> readings, bool forward_only,
                  const std::string& source, const Settings& settings, Report& report);

/// One guarded call. There is no result if the report says why: the backend is unavailable, does not take the
/// case, or crashed, hung or broke the rules about memory.
std::optional<Result> run_case(const Candidate& candidate, const Case& subject, const Settings& settings,
                               Report& report);

/// Judges the case's call and runs its experiment, as the gate did when it saved the case.
void replay(const Candidate& candidate, const Case& subject, const Settings& settings, Report& report);

/// Runs a backend on golden cases.
void check_goldens(const Candidate& candidate, const std::vector<golden::File>& files,
                   const Settings& settings, Report& report);

}  // namespace seqparity
