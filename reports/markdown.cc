#include <algorithm>

#include "core/text.h"
#include "reports/escape.h"
#include "reports/summary.h"
#include "reports/writers.h"

namespace seqparity {
namespace {

/// GitHub drops a job summary that is over 1 MiB.
constexpr std::size_t kMostFindings = 50;

std::string markdown_table(const Table& table) {
  std::string result = "\n";
  for (const std::vector<std::string>& cells : table) {
    for (const std::string& cell : cells) result += text("| ", markdown_text(cell), " ");
    result += "|\n";
    if (&cells == table.data())
      result += text("|", join(std::vector<std::string>(cells.size(), "---"), "|"), "|\n");
  }
  return result;
}

/// The label comes first, so that a user's text cannot start a block.
std::string bullets(const Lines& lines) {
  std::string result = lines.empty() ? "" : "\n";
  for (const auto& [label, content] : lines) result += text("- ", label, ": ", markdown_text(content), "\n");
  return result;
}

/// In a code block, so that the replay command can be copied. Each line has a label, so none can end the
/// block.
std::string finding_block(const ListedFinding& finding) {
  std::string result =
      text("\n**", name_of(finding.standing), "**: ", markdown_text(finding.title), "\n\n```text\n");
  for (const auto& [label, content] : finding.lines) result += text(label, ": ", printable(content), "\n");
  return result + "```\n";
}

}  // namespace

std::string to_markdown(const Report& report) {
  std::string result =
      text("## ", headline(report), "\n\n", markdown_text(join(provenance(report), "; ")), "\n");
  Lines lines;
  for (const std::string& line : report.summary.value_or(std::vector<std::string>()))
    lines.emplace_back("layer", line);
  for (const std::string& reason : other_reasons(report)) lines.emplace_back("reason", reason);
  for (const std::string& line : not_covered(report)) lines.emplace_back("not covered", line);
  for (const std::string& remark : remarks(report)) lines.emplace_back("note", remark);
  result += bullets(lines);

  const std::vector<ListedFinding> findings = listed_findings(report);
  if (!findings.empty()) result += "\n### Findings\n";
  for (std::size_t i = 0; i < std::min(findings.size(), kMostFindings); ++i)
    result += finding_block(findings[i]);
  if (findings.size() > kMostFindings) {
    result += text("\nThe JSON and HTML reports have ", findings.size() - kMostFindings, " more.\n");
  }

  for (const BackendReport& backend : report.backends) {
    result +=
        text("\n### ", markdown_text(backend.name), ": ", name_of(decide(report, backend).status), "\n");
    const Table rows = rows_table(report, backend);
    if (rows.size() > 1) result += markdown_table(rows);
    result += bullets(facts_about(backend));
  }
  if (!report.selftest.empty()) {
    result += text("\n### Selftest\n", markdown_table(selftest_scores_table(report)), "\n",
                   selftest_remark(report), "\n", markdown_table(selftest_table(report)));
  }
  return result;
}

}  // namespace seqparity
