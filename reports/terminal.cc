#include <algorithm>

#include "core/text.h"
#include "reports/escape.h"
#include "reports/summary.h"
#include "reports/writers.h"

namespace seqparity {
namespace {

constexpr std::size_t kMostSkipReasons = 6;
constexpr std::size_t kMostReasons = 12;
constexpr std::size_t kMostFindingsInFull = 5;
constexpr std::size_t kMostFindingTitles = 10;

std::string aligned(Table table) {
  std::vector<std::size_t> widths;
  for (std::vector<std::string>& cells : table) {
    widths.resize(cells.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i] = printable(cells[i]);
      widths[i] = std::max(widths[i], cells[i].size());
    }
  }
  std::string result;
  for (std::vector<std::string>& cells : table) {
    for (std::size_t i = 0; i + 1 < cells.size(); ++i) cells[i].resize(widths[i], ' ');
    result += text("  ", join(cells, "  "), "\n");
  }
  return result;
}

std::string aligned(const Lines& lines) {
  Table table;
  for (const auto& [label, content] : lines) table.push_back({label + ":", content});
  return aligned(table);
}

std::string backend_section(const Report& report, const BackendReport& backend) {
  const std::string title = text(printable(backend.name), ": ", name_of(decide(report, backend).status));
  if (backend.rows.empty() && !backend.unavailable.empty()) {
    return text(title, " (", printable(backend.unavailable), ")\n");
  }
  std::string rows;
  for (const Row& row : backend.rows) {
    if (label_of(report, row) != "skipped") rows += text("  ", printable(in_sentences(report, row)), "\n");
  }
  return text(title, "\n", rows, aligned(facts_about(backend)));
}

std::string selftest_section(const Report& report) {
  Table table = selftest_table(report);
  // The kind and the tolerances would make the lines too long.
  for (std::vector<std::string>& cells : table) {
    cells.pop_back();
    cells.erase(cells.begin() + 1);
  }
  return text(aligned(table), "\n", aligned(selftest_scores_table(report)), "  ", selftest_remark(report),
              "\n");
}

/// What matters most comes last, where a terminal shows it.
std::string findings_section(const Report& report) {
  const std::vector<ListedFinding> findings = listed_findings(report);
  std::string titles;
  std::string details;
  for (std::size_t i = 0; i < std::min(findings.size(), kMostFindingsInFull + kMostFindingTitles); ++i) {
    const ListedFinding& finding = findings[i];
    const std::string title = text(name_of(finding.standing), ": ", printable(finding.title));
    if (i < kMostFindingsInFull && finding.standing != Standing::waived) {
      details.insert(0, text("\n", title, "\n", aligned(finding.lines)));
    } else {
      const std::optional<Waiver>& waiver = finding.group->waiver;
      titles += text(title, waiver ? " (" + printable(waiver->reason) + ")" : "", "\n");
    }
  }
  if (findings.size() > kMostFindingsInFull + kMostFindingTitles) {
    titles += text("and ", findings.size() - kMostFindingsInFull - kMostFindingTitles,
                   " more, which --report lists\n");
  }
  return text(titles.empty() ? "" : "\n", titles, details);
}

}  // namespace

std::string to_terminal(const Report& report) {
  std::string result;
  if (report.summary) {
    for (const std::string& line : *report.summary) result += printable(line) + "\n";
  } else {
    result += printable(join(provenance(report), "; ")) + "\n";
    for (const BackendReport& backend : report.backends) result += "\n" + backend_section(report, backend);
  }
  if (!report.selftest.empty()) result += "\n" + selftest_section(report);
  result += "\n";
  for (const std::string& remark : remarks(report)) result += printable(remark) + "\n";

  result += headline(report) + ".\n";
  const std::vector<std::string> reasons = other_reasons(report);
  for (std::size_t i = 0; i < std::min(reasons.size(), kMostReasons); ++i)
    result += text("  ", printable(reasons[i]), "\n");
  if (reasons.size() > kMostReasons) result += text("  and ", reasons.size() - kMostReasons, " more\n");
  const std::vector<std::string> uncovered = not_covered(report, kMostSkipReasons);
  if (!uncovered.empty()) result += "Not covered:\n";
  for (const std::string& line : uncovered) result += text("  ", printable(line), "\n");
  return result + findings_section(report);
}

}  // namespace seqparity
