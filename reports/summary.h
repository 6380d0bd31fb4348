#pragma once

#include "reports/status.h"

// The words and tables that the writers share. All of it is plain text, which each writer escapes.

namespace seqparity {

/// "1 case", "2 cases"
std::string counted(Index count, std::string_view noun);
/// Three significant digits.
std::string brief(double number);

/// "gru float32", and the contract if it is not the type's own.
std::string title_of(const Row& row);
/// All rows added up, without their findings.
Row total_of(const BackendReport& backend);
/// The largest error over bound, or "-".
std::string worst_ratio(const Row& row);
/// "2e-06 to 0.008": from the sharpest telling case to the coarsest pass. Or one number, or "-".
std::string describe_resolution(const TensorSummary& tensor);
/// Which bound gave its verdicts.
std::string deciding_bound(const TensorSummary& tensor);
/// The same for a row's least sharply judged tensor, or "-" if one has no pass.
std::string resolution_of(const Row& row);
/// "120 pass, 3 inconclusive", or "-".
std::string describe(const VerdictCounts& counts);
/// The status of a row; or "waived" if it conforms only thanks to a waiver.
std::string label_of(const Report& report, const Row& row);
/// "gru float32 conforms: 262 cases pass, and errors above 3e-06 would have shown. ..."
std::string in_sentences(const Report& report, const Row& row);
/// "Does not conform", or "Conforms, with 2 waived findings".
std::string headline(const Report& report);
/// The reasons for the report's status, but for those that its findings give in full.
std::vector<std::string> other_reasons(const Report& report);
/// The command, version, seed, shards and machines.
std::vector<std::string> provenance(const Report& report);
/// The notes and the stale waivers.
std::vector<std::string> remarks(const Report& report);

/// Each line is a label and its text.
using Lines = std::vector<std::pair<std::string, std::string>>;

/// Code path, coverage and bit-for-bit properties.
Lines facts_about(const BackendReport& backend);
/// What the verdict does not cover, to stand next to it: declared limits, skips by reason, and the tensors
/// that were not judged. Each line starts with its backend's name.
std::vector<std::string> not_covered(const Report& report, std::size_t most_skip_reasons = SIZE_MAX);

struct ListedFinding {
  Standing standing = Standing::failure;
  std::string title;  ///< "mine gru float32: forward_bound, 12 cases"
  Lines lines;        ///< The message first and the replay command last.
  const FindingGroup* group = nullptr;
  std::string tensor;  ///< By the user's name.
};
std::string_view name_of(Standing standing);
ListedFinding listed(const Report& report, const BackendReport& backend, const Row& row, const Fault& fault);
/// Failures, then warnings, then what was waived. In each, first those that can be replayed, then those with
/// a known cause, then the most frequent.
std::vector<ListedFinding> listed_findings(const Report& report);

/// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

/// One line for each row that ran or should have.
Table rows_table(const Report& report, const BackendReport& backend);
Table selftest_table(const Report& report);
Table selftest_scores_table(const Report& report);
/// Diagnoses and replays, in one sentence.
std::string selftest_remark(const Report& report);

}  // namespace seqparity
