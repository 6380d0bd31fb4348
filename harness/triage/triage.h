#pragma once

#include <map>
#include <set>

#include "diagnosis/diagnosis.h"
#include "harness/commands/settings.h"
#include "harness/worker/case_runner.h"
#include "reports/waivers.h"

namespace seqparity {

/// Finds the cause of a backend's findings and a small case for each, by running the kernel again. Findings
/// with a cause that it has met before only get that cause's name, so that they group together.
class Triage {
 public:
  /// The waivers must outlive it. A small case never shows a waived fault in place of another.
  Triage(const Candidate& candidate, const Settings& settings, const Waivers& waivers);

  /// Fills in the findings' explanations and, for new ones, their small saved case and its replay command.
  void explain_and_shrink(const Case& subject, Outcome& outcome);
  /// Only the explanations, for a case that the user chose.
  void diagnose(const Case& subject, Outcome& outcome);

  /// The small case of the last new finding.
  const std::optional<Case>& last_shrunk() const { return last_shrunk_; }

 private:
  /// What is known about one property in one layer and type.
  struct Record {
    std::set<std::pair<std::string, const Waiver*>> saved;  ///< The explanations that have a small case.
    int diagnoses = 0;
  };

  Vocabulary names_for(const Case& subject) const;
  Outcome ask(const Case& subject, const Task& task, double timeout);
  KernelAtHand kernel();
  Outcome examine(const Case& subject, double timeout_share = 1);
  std::optional<Explanation> cause_of(const Case& subject, const Finding& finding);
  void explain(const Case& subject, const Finding& lead, Outcome& outcome);
  std::optional<std::pair<Case, Finding>> reproduced(const Case& subject, const Finding& finding);
  const Waiver* waiver_for(const Case& subject, const Finding& finding) const;
  bool has_same_cause(const Case& small, const Finding& finding);
  std::pair<Case, Finding> shrunk(const Case& subject, const Finding& unexplained, const Finding& explained);
  Case small_case(const Case& subject, const Finding& unexplained, Finding& finding);
  void save(const Case& small, Finding& finding) const;

  const Candidate& candidate_;
  const Settings& settings_;
  const Waivers& waivers_;
  std::unique_ptr<CaseRunner> runner_;
  std::map<std::tuple<const Layer*, DType, std::string>, Record> records_;
  std::map<const Layer*, std::vector<Explanation>> causes_;  ///< Those found so far.
  const Case* origin_ = nullptr;                             ///< The case that is being explained.
  int shrinks_ = 0;
  std::optional<Case> last_shrunk_;
};

std::string replay_command(const std::filesystem::path& file, const Backend& backend);

/// The finding that comes first among those of the worst severity, or null.
Finding* leading_finding(Outcome& outcome);

/// Gives the findings that have no explanation this one or, failing that, the first step that goes wrong.
void apply_cause(Outcome& outcome, const std::optional<Explanation>& cause, const Vocabulary& names);

}  // namespace seqparity
