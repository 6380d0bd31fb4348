#pragma once

#include "reports/report.h"

// What a report comes to. Every writer and the exit code take it from here.

namespace seqparity {

/// From best to worst, so that std::max combines two.
enum class Status { not_run, conforms, undecided, fails };
std::string_view name_of(Status status);

struct Decision {
  Status status = Status::not_run;
  std::vector<std::string> reasons;  ///< Why it is undecided or fails, each in one line.

  /// 0 if it conforms, 1 if it fails, and otherwise 3.
  int exit_code() const;
};

Decision decide(const Report& report, const Row& row);
Decision decide(const Report& report, const BackendReport& backend);
/// Never `not_run`: a report that decided nothing is undecided.
Decision decide(const Report& report);

enum class Standing { failure, warning, waived };
Standing standing_of(const Report& report, const FindingGroup& group);

/// Waivers that matched nothing, though the run put their property to the test.
Waivers stale_waivers(const Report& report);

/// Why a kernel of the selftest counts against the gate; empty if it does not.
std::string problem_with(const SelftestRow& row);

/// How one rule fared on the kernels of the selftest.
struct SelftestScore {
  std::string rule;    ///< "seqparity", or the name of a fixed tolerance.
  Index caught = 0;    ///< Faulty kernels.
  Index rejected = 0;  ///< Correct kernels.
};

struct SelftestTotals {
  Index faulty = 0;
  Index correct = 0;
  std::vector<SelftestScore> scores;  ///< Ours first.
  Index diagnosed_right = 0;
  Index diagnosed_wrong = 0;
  Index replayed = 0;
  Index reproduced = 0;
};
SelftestTotals selftest_totals(const std::vector<SelftestRow>& rows);

}  // namespace seqparity
