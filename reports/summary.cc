#include "reports/summary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <tuple>

#include "core/text.h"
#include "reports/evidence.h"

namespace seqparity {
namespace {

void add_line(Lines& lines, std::string label, std::string content) {
  if (!content.empty()) lines.emplace_back(std::move(label), std::move(content));
}

std::string coverage(const Row& total) {
  Counts families;
  for (const auto& entry : total.classes) ++families[entry.first.substr(0, entry.first.find(':'))];
  std::multimap<Index, std::string, std::greater<>> largest_first;
  for (const auto& [family, members] : families) largest_first.emplace(members, family);
  constexpr std::size_t kMostFamilies = 4;
  std::vector<std::string> parts;
  Index others = 0;
  for (const auto& [members, family] : largest_first) {
    if (parts.size() < kMostFamilies) {
      parts.push_back(text(members, " ", family));
    } else {
      others += members;
    }
  }
  if (others > 0) parts.push_back(counted(others, "other"));
  return join(parts);
}

void add_claims(Lines& lines, const BackendReport& backend, const Row& total) {
  constexpr std::string_view kPrefix = "same_bits_";
  std::map<std::string, std::vector<std::string>> by_result;
  for (const Claim claim : all_claims()) {
    const std::string name(name_of(claim));
    const auto found = total.properties.find(name);
    const bool declared = contains(backend.claims, name);
    if (found == total.properties.end() && !declared) continue;
    std::string words = name.substr(kPrefix.size());
    std::replace(words.begin(), words.end(), '_', ' ');
    const char* result = found == total.properties.end() ? "not tested"
                         : found->second.broken > 0      ? "differ"
                                                         : "same";
    by_result[text(result, declared ? " (declared)" : " (only measured)")].push_back(words);
  }
  for (const auto& [result, names] : by_result) add_line(lines, "bits", text(result, ": ", join(names)));
}

Index count_of(const Report& report, const Row& row, Standing standing) {
  return std::count_if(row.findings.begin(), row.findings.end(),
                       [&](const FindingGroup& group) { return standing_of(report, group) == standing; });
}

Index count_of(const Report& report, Standing standing) {
  Index count = 0;
  for (const BackendReport& backend : report.backends) {
    for (const Row& row : backend.rows) count += count_of(report, row, standing);
  }
  return count;
}

void add_unjudged(std::vector<std::string>& lines, const Row& row) {
  const auto add = [&](const std::string& words) { lines.push_back(text(title_of(row), ": ", words)); };
  if (is_left_out(row)) return add("not checked, since it takes no case");
  const bool forward_only = row.evidence && !row.backward.required && row.forward.verdicts.total() > 0 &&
                            row.backward.verdicts.total() == 0;
  std::vector<std::string> never = row.evidence ? row.evidence->absent : std::vector<std::string>();
  std::vector<std::string> sometimes;
  bool lacks_gradients = false;
  for (const auto& [name, tensor] : row.tensors) {
    if (tensor.not_judged == 0) continue;
    if (forward_only && tensor.direction == Direction::backward) {
      lacks_gradients = true;
    } else if (tensor.verdicts.total() == 0) {
      never.push_back(name);
    } else {
      add_new(sometimes, {text(listed_names(row, {name}), " in ", tensor.not_judged, " of ",
                               counted(tensor.not_judged + tensor.verdicts.total(), "case"))});
    }
  }
  if (lacks_gradients) add("only forward was checked, since it returns no gradient");
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    if (const std::vector<std::string> features = unjudged_features(row, direction); !features.empty()) {
      add(text(direction == Direction::forward ? "never judged" : "backward was never judged", " with ",
               join(features)));
    }
  }
  if (!never.empty()) add("not judged: " + listed_names(row, never));
  if (!sometimes.empty()) add("not returned: " + join(sometimes));
}

void add_skips(std::vector<std::string>& lines, const Row& total, std::size_t most_reasons) {
  const std::vector<std::string> limits =
      total.evidence ? total.evidence->limits : std::vector<std::string>();
  if (!limits.empty()) lines.push_back("limits: " + join(limits, "; "));
  std::multimap<Index, std::string, std::greater<>> skips;
  for (const auto& [reason, count] : total.skipped) {
    if (!contains(limits, reason) || total.cases == 0) skips.emplace(count, reason);
  }
  std::size_t shown = 0;
  for (const auto& [count, reason] : skips) {
    if (shown++ == most_reasons)
      return lines.push_back(
          text("skipped others, for ", counted(std::ssize(skips) - most_reasons, "more reason")));
    lines.push_back(text("skipped ", counted(count, "case"), ": ", reason));
  }
}

/// The coarsest resolutions among a row's tensors. None if one of those has no pass.
TensorSummary least_sharp(const Row& row) {
  TensorSummary coarsest;
  for (const auto& [name, tensor] : row.tensors) {
    if (tensor.verdicts.pass == 0 && tensor.verdicts.total() > 0) return {};
    coarsest.resolution = std::max(coarsest.resolution, tensor.resolution);
    coarsest.finest_resolution = std::max(coarsest.finest_resolution, tensor.finest_resolution);
  }
  return coarsest;
}

}  // namespace

std::string counted(Index count, std::string_view noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

std::string brief(double number) {
  if (std::isnan(number)) return "NaN";
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 3).ptr};
}

std::string title_of(const Row& row) {
  return text(row.layer, " ", row.dtype, row.contract == row.dtype ? "" : " (" + row.contract + ")");
}

Row total_of(const BackendReport& backend) {
  Row total;
  for (const Row& row : backend.rows) total += row;
  total.findings.clear();
  return total;
}

std::string worst_ratio(const Row& row) {
  TensorSummary all;
  for (const auto& entry : row.tensors) all += entry.second;
  return all.worst ? brief(all.worst->ratio) : "-";
}

std::string describe_resolution(const TensorSummary& tensor) {
  if (!tensor.resolution) return "-";
  const bool spans = tensor.finest_resolution && tensor.finest_resolution < tensor.resolution;
  return (spans ? brief(*tensor.finest_resolution) + " to " : "") + brief(*tensor.resolution);
}

std::string deciding_bound(const TensorSummary& tensor) {
  const Index count = tensor.by_sensitivity.value_or(0);
  if (count == 0) return tensor.verdicts.total() > 0 ? "step-anchored" : "-";
  return count == tensor.verdicts.total() ? "sensitivity"
                                          : text("sensitivity in ", count, " of ", tensor.verdicts.total());
}

std::string resolution_of(const Row& row) { return describe_resolution(least_sharp(row)); }

std::string describe(const VerdictCounts& counts) {
  std::vector<std::string> parts;
  for (const auto& [count, verdict] :
       {std::pair(counts.pass, Verdict::pass), std::pair(counts.fail, Verdict::fail),
        std::pair(counts.suspect, Verdict::suspect), std::pair(counts.inconclusive, Verdict::inconclusive)}) {
    if (count > 0) parts.push_back(text(count, " ", name_of(verdict)));
  }
  return parts.empty() ? "-" : join(parts);
}

std::string label_of(const Report& report, const Row& row) {
  const Status status = decide(report, row).status;
  if (status == Status::not_run) return row.cases > 0 ? "inconclusive" : "skipped";
  if (status == Status::conforms && count_of(report, row, Standing::waived) > 0) return "waived";
  return std::string(name_of(status));
}

std::string in_sentences(const Report& report, const Row& row) {
  const std::string label = label_of(report, row);
  const std::string status = label == "waived"                         ? "conforms, with waivers"
                             : label == "conforms" || label == "fails" ? label
                                                                       : "is " + label;
  std::vector<std::string> parts;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    const VerdictCounts& counts = row.in(direction).verdicts;
    if (counts.total() > 0) parts.push_back(text(name_of(direction), " ", describe(counts)));
  }
  std::string words = text(title_of(row), " ", status, ": ", counted(row.cases, "case"),
                           parts.empty() ? "" : "; ", join(parts, "; "), ".");
  if (const TensorSummary tensor = least_sharp(row); label != "fails" && tensor.resolution) {
    const double finest = tensor.finest_resolution.value_or(*tensor.resolution);
    words += text(
        " Relative errors above ", brief(std::min(finest, *tensor.resolution)),
        finest < *tensor.resolution ? text(" (", brief(*tensor.resolution), " in the coarsest case)") : "",
        " would have shown.");
  }
  return words;
}

std::string headline(const Report& report) {
  const Status status = decide(report).status;
  std::string result = status == Status::conforms ? "Conforms"
                       : status == Status::fails  ? "Does not conform"
                                                  : "Undecided";
  if (report.backends.empty() && !report.selftest.empty() && status != Status::undecided) {
    result = status == Status::conforms ? "The selftest passes" : "The selftest fails";
  }
  std::vector<std::string> caveats;
  for (const Standing standing : {Standing::warning, Standing::waived}) {
    const Index count = count_of(report, standing);
    if (count > 0)
      caveats.push_back(counted(count, standing == Standing::waived ? "waived finding" : "warning"));
  }
  return caveats.empty() ? result : text(result, ", with ", join(caveats, " and "));
}

std::vector<std::string> other_reasons(const Report& report) {
  // decide() gives a reason for each failure, and gives those first.
  const std::vector<std::string> reasons = decide(report).reasons;
  return {reasons.begin() + count_of(report, Standing::failure), reasons.end()};
}

std::vector<std::string> provenance(const Report& report) {
  std::vector<std::string> parts = {text("seqparity ", report.version, " ", report.command)};
  if (report.seed) parts.push_back(text("seed ", *report.seed));
  const Shards& shards = report.shards;
  if (shards.count > 1) {
    parts.push_back(shards.merged || shards.present.size() != 1
                        ? text(shards.present.size(), " of ", shards.count, " shards")
                        : text("shard ", shards.present[0], "/", shards.count));
  }
  if (report.strict) parts.emplace_back("warnings count as failures");
  for (const Machine& machine : report.machines) {
    parts.push_back(text(machine.cpu, ", ", counted(machine.cores, "core"), ", ", machine.os));
  }
  return parts;
}

std::vector<std::string> remarks(const Report& report) {
  std::vector<std::string> lines = report.notes;
  for (const Waiver& waiver : stale_waivers(report)) {
    lines.push_back(text("This waiver matched nothing, and may no longer be needed: ", waiver.describe()));
  }
  return lines;
}

Lines facts_about(const BackendReport& backend) {
  const Row total = total_of(backend);
  Lines lines;
  add_line(lines, "unavailable", backend.unavailable);
  add_line(lines, "code path", join(backend.code_paths, "; "));
  if (total.ordinary > 0) {
    add_line(lines, "cases",
             text(total.cases, "; of ", total.ordinary, " ordinary ones, ", total.ordinary_inconclusive,
                  " inconclusive"));
  }
  add_line(lines, "classes", coverage(total));
  if (total.cases > 1) add_claims(lines, backend, total);
  if (total.forward.verdicts.inconclusive + total.backward.verdicts.inconclusive > 0)
    add_line(lines, "inconclusive",
             "such a case may overflow, or amplifies rounding too much, so it says nothing");
  TensorSummary all;
  for (const auto& entry : total.tensors) all += entry.second;
  if (all.by_sensitivity > 0) {
    add_line(lines, "bounds",
             text(*all.by_sensitivity, " of ", counted(all.verdicts.total(), "tensor"),
                  " judged by the sensitivity bound, which is first-order and partly statistical"));
  }
  return lines;
}

std::vector<std::string> not_covered(const Report& report, std::size_t most_skip_reasons) {
  std::vector<std::string> all;
  for (const BackendReport& backend : report.backends) {
    std::vector<std::string> lines;
    add_skips(lines, total_of(backend), most_skip_reasons);
    for (const Row& row : backend.rows) add_unjudged(lines, row);
    for (const std::string& line : lines) all.push_back(text(backend.name, ": ", line));
  }
  return all;
}

std::string_view name_of(Standing standing) {
  constexpr std::array<std::string_view, 3> kNames = {"failure", "warning", "waived"};
  return kNames.at(static_cast<std::size_t>(standing));
}

ListedFinding listed(const Report& report, const BackendReport& backend, const Row& row, const Fault& fault) {
  const FindingGroup& group = *fault.finding;
  const Finding& finding = group.example;
  const std::string tensor = finding.tensor.empty() ? "" : listed_names(row, {finding.tensor});
  Lines lines;
  add_line(lines, "message", finding.message);
  // Some messages give the element already.
  if (finding.miss && finding.message.find(finding.miss->describe()) == std::string::npos) {
    add_line(lines, "where", text(finding.tensor.empty() ? "" : tensor + ", ", finding.miss->describe()));
  }
  add_line(lines, "diagnosis",
           finding.diagnosis + (finding.explanation.empty() ? "" : " [" + finding.explanation + "]"));
  add_line(lines, "site", finding.site.value_or(""));
  std::vector<std::string> symptoms;
  symptoms.reserve(fault.symptoms.size());
  for (const FindingGroup* symptom : fault.symptoms)
    symptoms.push_back(text(symptom->example.property, " in ", counted(symptom->count, "case")));
  add_line(lines, "also breaks", join(symptoms));
  add_line(lines, "case", finding.case_summary);
  if (group.waiver) add_line(lines, "waived", group.waiver->reason);
  finding.replay.empty() ? add_line(lines, "file", finding.case_file)
                         : add_line(lines, "replay", finding.replay);
  return {standing_of(report, group),
          text(backend.name, ", ", title_of(row), ": ", finding.property, ", ", counted(group.count, "case")),
          std::move(lines), &group, tensor};
}

std::vector<ListedFinding> listed_findings(const Report& report) {
  std::multimap<std::tuple<Standing, bool, bool, Index>, ListedFinding> ranked;
  for (const BackendReport& backend : report.backends) {
    for (const Row& row : backend.rows) {
      for (const Fault& fault : faults_of(row)) {
        const FindingGroup& group = *fault.finding;
        ranked.emplace(std::tuple(standing_of(report, group), group.example.replay.empty(),
                                  group.example.explanation.empty(), -group.count),
                       listed(report, backend, row, fault));
      }
    }
  }
  std::vector<ListedFinding> findings;
  findings.reserve(ranked.size());
  for (auto& entry : ranked) findings.push_back(std::move(entry.second));
  return findings;
}

Table rows_table(const Report& report, const BackendReport& backend) {
  Table table = {{"layer", "cases", "forward", "backward", "error/bound", "resolution", "status"}};
  for (const Row& row : backend.rows) {
    const std::string label = label_of(report, row);
    if (label == "skipped") continue;
    table.push_back({title_of(row), text(row.cases), describe(row.forward.verdicts),
                     describe(row.backward.verdicts), worst_ratio(row), resolution_of(row), label});
  }
  return table;
}

Table selftest_table(const Report& report) {
  Table table = {{"kernel", "kind", "expected", "observed", "cases", "property", "diagnosis", "shrunk to",
                  "replays", "tolerances that reject it"}};
  for (const SelftestRow& row : report.selftest) {
    const auto or_dash = [](const std::string& cell) { return cell.empty() ? "-" : cell; };
    const std::string shrunk = row.shrunk_sequences && row.shrunk_rows
                                   ? text(*row.shrunk_sequences, " seq, ", counted(*row.shrunk_rows, "row"))
                                   : "";
    table.push_back({row.kernel, row.kind, std::string(name_of(row.expected)),
                     std::string(name_of(row.observed)), text(row.cases), or_dash(row.property),
                     text(or_dash(row.explanation), row.grade == DiagnosisGrade::wrong ? " (wrong)" : ""),
                     or_dash(shrunk), row.replay_reproduces ? (*row.replay_reproduces ? "yes" : "no") : "-",
                     or_dash(join(row.rejected_by, "; "))});
  }
  return table;
}

Table selftest_scores_table(const Report& report) {
  const SelftestTotals totals = selftest_totals(report.selftest);
  Table table = {{"rule", "faulty kernels caught", "correct kernels rejected"}};
  for (const SelftestScore& score : totals.scores) {
    table.push_back({score.rule, text(score.caught, " of ", totals.faulty),
                     text(score.rejected, " of ", totals.correct)});
  }
  return table;
}

std::string selftest_remark(const Report& report) {
  const SelftestTotals totals = selftest_totals(report.selftest);
  return text("Diagnoses of ", counted(totals.faulty, "faulty kernel"), ": ", totals.diagnosed_right,
              " right, ", totals.diagnosed_wrong, " wrong. Replay reproduces ", totals.reproduced, " of ",
              totals.replayed, ".");
}

}  // namespace seqparity
