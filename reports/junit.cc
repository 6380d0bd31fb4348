#include "core/text.h"
#include "reports/escape.h"
#include "reports/summary.h"
#include "reports/writers.h"

namespace seqparity {
namespace {

struct Test {
  std::string name;
  std::string mark;  ///< "failure", "error" or "skipped"; empty for a pass.
  std::string message;
  std::vector<std::string> details;
};

struct Suite {
  std::string name;
  std::vector<Test> tests;
};

/// An undecided run is an error, not a skip, so that no CI system shows it as green.
Test test_for(std::string name, const Decision& decision) {
  const Status status = decision.status;
  return {std::move(name),
          status == Status::fails       ? "failure"
          : status == Status::undecided ? "error"
          : status == Status::not_run   ? "skipped"
                                        : "",
          join(decision.reasons, "; ")};
}

void add_lines(std::vector<std::string>& details, const Lines& lines) {
  for (const auto& [label, content] : lines) details.push_back(text(label, ": ", content));
}

Test row_test(const Report& report, const BackendReport& backend, const Row& row) {
  Test test = test_for(title_of(row), decide(report, row));
  const std::string label = label_of(report, row);
  if (label == "waived") test.mark = "skipped";
  if (test.mark == "skipped") test.message = label;
  test.details = {"forward: " + describe(row.forward.verdicts),
                  "backward: " + describe(row.backward.verdicts), "resolution: " + resolution_of(row)};
  for (const Fault& fault : faults_of(row)) {
    const ListedFinding finding = listed(report, backend, row, fault);
    test.details.insert(test.details.end(), {"", text(name_of(finding.standing), ": ", finding.title)});
    add_lines(test.details, finding.lines);
  }
  return test;
}

Suite backend_suite(const Report& report, const BackendReport& backend) {
  Suite suite{backend.name};
  for (const Row& row : backend.rows) suite.tests.push_back(row_test(report, backend, row));
  return suite;
}

Suite selftest_suite(const Report& report) {
  Suite suite{"selftest"};
  const Table table = selftest_table(report);
  for (std::size_t i = 0; i < report.selftest.size(); ++i) {
    const std::string problem = problem_with(report.selftest[i]);
    Test test{report.selftest[i].kernel, problem.empty() ? "" : "failure", problem};
    for (std::size_t j = 1; j < table[0].size(); ++j)
      test.details.push_back(text(table[0][j], ": ", table[i + 1][j]));
    suite.tests.push_back(std::move(test));
  }
  return suite;
}

/// The rules that no one row can break, such as that a named backend is available.
Suite verdict_suite(const Report& report) {
  Suite suite{"verdict"};
  for (const BackendReport& backend : report.backends) {
    Test test = test_for(backend.name, decide(report, backend));
    if (test.mark == "skipped") test.message = backend.unavailable;
    add_lines(test.details, facts_about(backend));
    suite.tests.push_back(std::move(test));
  }
  Test whole = test_for("whole run", decide(report));
  whole.details = provenance(report);
  for (const std::string& line : not_covered(report)) whole.details.push_back("not covered: " + line);
  for (const std::string& remark : remarks(report)) whole.details.push_back(remark);
  if (!report.selftest.empty()) {
    for (const std::vector<std::string>& cells : selftest_scores_table(report))
      whole.details.push_back(join(cells, " | "));
    whole.details.push_back(selftest_remark(report));
  }
  suite.tests.push_back(std::move(whole));
  return suite;
}

std::string xml_of(const Suite& suite, const Test& test) {
  std::string details;
  for (const std::string& line : test.details) details += xml_text(line) + "\n";
  const bool is_red = test.mark == "failure" || test.mark == "error";
  std::string inside;
  if (!test.mark.empty()) inside = element(test.mark, {{"message", test.message}}, is_red ? details : "");
  if (!is_red && !details.empty()) inside += element("system-out", {}, details);
  return element("testcase", {{"classname", "seqparity." + suite.name}, {"name", test.name}}, inside);
}

XmlAttributes totals(const std::string& name, const std::vector<Test>& tests) {
  Counts marks;
  for (const Test& test : tests) ++marks[test.mark];
  return {{"name", name},
          {"tests", text(tests.size())},
          {"failures", text(marks["failure"])},
          {"errors", text(marks["error"])},
          {"skipped", text(marks["skipped"])}};
}

}  // namespace

std::string to_junit(const Report& report) {
  std::vector<Suite> suites = {verdict_suite(report)};
  for (const BackendReport& backend : report.backends) suites.push_back(backend_suite(report, backend));
  suites.push_back(selftest_suite(report));

  std::string body = "\n";
  std::vector<Test> all;
  for (const Suite& suite : suites) {
    if (suite.tests.empty()) continue;
    std::string tests = "\n";
    for (const Test& test : suite.tests) tests += xml_of(suite, test) + "\n";
    body += element("testsuite", totals(suite.name, suite.tests), tests) + "\n";
    all.insert(all.end(), suite.tests.begin(), suite.tests.end());
  }
  return text("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n",
              element("testsuites", totals("seqparity", all), body), "\n");
}

}  // namespace seqparity
