#include <algorithm>

#include "core/text.h"
#include "reports/charts.h"
#include "reports/escape.h"
#include "reports/evidence.h"
#include "reports/glossary.h"
#include "reports/summary.h"
#include "reports/writers.h"

/// report.css, from a file that the build writes.
extern const char* const kSeqparityReportCss;

namespace seqparity {
namespace {

std::string words(std::string_view tag, std::string_view content) {
  return element(tag, {}, xml_text(content));
}

/// With its meaning at the pointer, if it has one.
std::string term(std::string_view word) {
  const std::string meaning = meaning_of(word);
  return meaning.empty() ? xml_text(word) : element("abbr", {{"title", meaning}}, xml_text(word));
}

std::string box(const std::string& style, std::string_view markup) {
  return element("div", {{"class", style}}, markup) + "\n";
}

std::string badge(std::string_view label) {
  return element("span", {{"class", text("badge ", label)}}, term(label));
}

/// Nothing at all if there is no content.
std::string section(std::string_view title, const std::string& markup, const std::string& lead = "") {
  return markup.empty() ? "" : element("section", {}, text(words("h2", title), lead, markup)) + "\n";
}

std::string html_table(const Table& table) {
  std::string rows;
  for (const std::vector<std::string>& cells : table) {
    std::string line;
    for (const std::string& cell : cells)
      line += &cells == table.data() ? element("th", {}, term(cell)) : words("td", cell);
    rows += element("tr", {}, line) + "\n";
  }
  return box("scroll", element("table", {}, rows));
}

std::string definitions(const Lines& lines) {
  std::string items;
  for (const auto& [label, content] : lines) {
    items += element("dt", {}, term(label)) +
             element("dd", {}, label == "replay" ? words("code", content) : xml_text(content));
  }
  return element("dl", {}, items);
}

std::string header(const Report& report) {
  std::string items;
  for (const std::string& line : report.summary.value_or(std::vector<std::string>()))
    items += element("li", {}, words("b", line));
  for (const std::string& reason : other_reasons(report)) items += words("li", reason);
  for (const std::string& line : not_covered(report)) items += words("li", "Not covered: " + line);
  for (const std::string& remark : remarks(report)) items += words("li", remark);
  return text(
      element("h1", {{"class", std::string(name_of(decide(report).status))}}, xml_text(headline(report))),
      words("p", join(provenance(report), " \u00b7 ")), items.empty() ? "" : element("ul", {}, items), "\n");
}

/// A card for each backend. A model's summary says as much already.
std::string overview(const Report& report) {
  if (report.summary) return "";
  std::string values;
  for (const BackendReport& backend : report.backends) {
    std::string inside =
        element("h3", {}, badge(name_of(decide(report, backend).status)) + xml_text(backend.name));
    for (const Row& row : backend.rows) {
      if (label_of(report, row) != "skipped") inside += words("div", in_sentences(report, row));
    }
    values += box("card results",
                  backend.unavailable.empty() ? inside : inside + words("div", backend.unavailable));
  }
  return values;
}

std::string findings(const Report& report) {
  std::string values;
  for (const ListedFinding& finding : listed_findings(report)) {
    const Finding& example = finding.group->example;
    const std::string title = element("h3", {}, badge(name_of(finding.standing)) + xml_text(finding.title)) +
                              words("p", text(example.property, " requires: ", meaning_of(example.property)));
    const std::string chart = heat_chart(example.heat_map);
    const std::string figure = element(
        "figure", {},
        words("figcaption", text("Error over bound in ", finding.tensor, ": above 1 is wrong")) + chart);
    values += box("card finding",
                  element("div", {}, title + definitions(finding.lines)) + (chart.empty() ? "" : figure));
  }
  return values;
}

std::string step_charts(const Report& report) {
  std::string values;
  for (const BackendReport& backend : report.backends) {
    std::string figures;
    for (const Row& row : backend.rows) {
      const std::string chart = step_chart(row);
      if (!chart.empty()) figures += element("figure", {}, words("figcaption", title_of(row)) + chart) + "\n";
    }
    if (!figures.empty()) values += box("card", words("h3", backend.name) + box("charts", figures));
  }
  return values;
}

Table tensors_table(const BackendReport& backend) {
  Table table = {
      {"layer", "tensor", "verdicts", "error/bound", "at", "resolution", "bound", "end-to-end error"}};
  for (const Row& row : backend.rows) {
    for (const Direction direction : {Direction::forward, Direction::backward}) {
      for (const auto& [name, tensor] : row.tensors) {
        if (tensor.direction != direction) continue;
        table.push_back({title_of(row), listed_names(row, {name}), describe(tensor.verdicts),
                         tensor.worst ? brief(tensor.worst->ratio) : "-",
                         tensor.worst ? tensor.worst->position.describe() : "-", describe_resolution(tensor),
                         deciding_bound(tensor),
                         tensor.end_to_end_error ? brief(*tensor.end_to_end_error) : "-"});
      }
    }
  }
  return table;
}

Table properties_table(const BackendReport& backend, const Row& total) {
  Table table = {{"property", "held", "broken", "meaning"}};
  for (const auto& [name, counts] : total.properties) {
    const auto known = property_names().find(name);
    const bool only_measured = name.starts_with("same_bits_") && !contains(backend.claims, name);
    table.push_back({name, text(counts.held), text(counts.broken),
                     text(known == property_names().end() ? "" : known->second,
                          only_measured ? " Only measured: the backend does not claim it." : "")});
  }
  return table;
}

Table classes_table(const Row& total) {
  std::map<std::string, std::vector<std::string>> families;
  for (const auto& [name, count] : total.classes) {
    const std::size_t colon = name.find(':');
    families[name.substr(0, colon)].push_back(text(name.substr(colon + 1), " (", count, ")"));
  }
  Table table = {{"family", "members (cases)"}};
  for (auto& [family, members] : families) {
    // So that width 9 comes before width 10.
    std::sort(members.begin(), members.end(), [](const std::string& a, const std::string& b) {
      return std::pair(a.find_first_not_of("0123456789"), a) <
             std::pair(b.find_first_not_of("0123456789"), b);
    });
    table.push_back({family, join(members)});
  }
  return table;
}

std::string details(const Report& report) {
  std::string values;
  for (const BackendReport& backend : report.backends) {
    const Row total = total_of(backend);
    std::string inside = words("summary", backend.name) + definitions(facts_about(backend));
    const auto add = [&](std::string_view title, const Table& table) {
      if (table.size() > 1) inside += words("h3", title) + html_table(table);
    };
    add("Layers", rows_table(report, backend));
    add("Properties", properties_table(backend, total));
    add("Classes covered", classes_table(total));
    add("Tensors", tensors_table(backend));
    XmlAttributes attributes = {{"class", "card"}};
    if (backend.rows.empty()) attributes.emplace_back("open", "");
    values += element("details", attributes, inside) + "\n";
  }
  return values;
}

std::string terms() {
  std::string items;
  for (const auto& [word, meaning] : glossary()) items += words("dt", word) + words("dd", meaning);
  return box("card", element("dl", {}, items));
}

std::string selftest(const Report& report) {
  if (report.selftest.empty()) return "";
  return text(box("card", html_table(selftest_scores_table(report))), words("p", selftest_remark(report)),
              box("card", html_table(selftest_table(report))));
}

}  // namespace

std::string to_html(const Report& report) {
  const std::string head =
      text(R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)",
           words("title", "seqparity: " + headline(report)), "\n", element("style", {}, kSeqparityReportCss));
  const std::string body = text(
      header(report), words("p", "Point at a dotted word for its meaning, or see Terms at the end."),
      section("Results", overview(report)), section("Findings", findings(report)),
      section("Error over bound by step", step_charts(report),
              R"(<p>The worst element at each step, <b class="forward">forward</b> and )"
              R"(<b class="backward">backward</b>. The dashed line is the bound.</p>)"),
      section("Details", details(report)), section("Selftest", selftest(report)), section("Terms", terms()));
  return text("<!DOCTYPE html>\n",
              element("html", {{"lang", "en"}}, element("head", {}, head) + element("body", {}, body)), "\n");
}

}  // namespace seqparity
