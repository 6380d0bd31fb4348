#include <algorithm>

#include "reports/charts.h"
#include "reports/escape.h"
#include "tests/reports/matchers.h"

namespace seqparity {
namespace {

TEST(Escape, OnlyPrintableUtf8ComesThrough) {
  EXPECT_EQ(printable("a \u00e9 \u4e2d \U0001f600"), "a \u00e9 \u4e2d \U0001f600");
  EXPECT_EQ(printable("\x1b\n\x7f"), R"(\x1b\x0a\x7f)");
  // A C1 control, an overlong form, a surrogate, a value past Unicode, and a character cut short.
  EXPECT_EQ(printable("\xc2\x9b \xc0\xbc \xed\xa0\x80 \xf4\x90\x80\x80 \xe4\xb8"),
            R"(\xc2\x9b \xc0\xbc \xed\xa0\x80 \xf4\x90\x80\x80 \xe4\xb8)");
  EXPECT_EQ(markdown_text("a_b _c_ | [d](e) <f> `g`"), R"(a_b \_c\_ \| \[d\](e) &#60;f&#62; \`g\`)");
}

TEST(Terminal, AFailureEndsWithItsReplayCommand) {
  Report report = report_on_gru();
  record(report, key_for(), {.findings = {{.property = "isolation", .explanation = "not_saved"}}});
  for (const Outcome& outcome : {outcome_of(Verdict::suspect), failed_outcome(),
                                 Outcome{.skipped = "too wide"}, Outcome{.skipped = "too wide"}}) {
    record(report, key_for(), outcome);
  }
  EXPECT_THAT(to_terminal(report),
              AllOf(HasSubstr("2 cases: too wide"), HasSubstr("differ (only measured): in any batch"),
                    HasSubstr("same (declared): on rerun"), HasSubstr("Does not conform"),
                    HasSubstr("hidden, sequence 1, step 2, gate u, column 3"),
                    HasSubstr("matches with origin_mode=true"),
                    EndsWith(" seqparity replay case.safetensors --backend mine\n")));
}

TEST(Terminal, DoesNotFlood) {
  Report report = report_on_gru();
  for (int i = 0; i < 300; ++i) {
    record(report, key_for(), failed_outcome(text("cause", i)));
    record(report, key_for(), {.skipped = text("width ", i)});
  }
  const std::string shown = to_terminal(report);
  EXPECT_LT(std::count(shown.begin(), shown.end(), '\n'), 80);
  EXPECT_THAT(shown, AllOf(HasSubstr("294 more reasons"), HasSubstr("and 285 more")));
}

TEST(Writers, EachGivesEverySection) {
  for (const auto write : {to_terminal, to_markdown, to_junit, to_html}) {
    EXPECT_THAT(
        write(full_report()),
        AllOf(HasSubstr("forward_bound"), HasSubstr("likely_bound"), HasSubstr("waived"), HasSubstr("absent"),
              HasSubstr("no longer be needed"), HasSubstr("shard 2/3"), HasSubstr("AVX2"), HasSubstr("fused"),
              HasSubstr("rtol 1.3e-6"), HasSubstr("1 right, 0 wrong"), HasSubstr("limits: mine"),
              HasSubstr("not judged: mine")));
    EXPECT_THAT(write(start_report("check")), HasSubstr("nothing was run"));
  }
}

TEST(Writers, NoneLetsControlCharactersOrInvalidBytesOut) {
  for (const auto write : {to_terminal, to_markdown, to_junit, to_html, to_json}) {
    EXPECT_EQ(write(full_report(std::string(kAwkward))).find_first_of("\x1b\xff\xc0"), std::string::npos);
  }
}

TEST(Markdown, UserTextIsEscapedOrInACodeBlock) {
  bool in_code = false;
  for (const std::string& line : split(to_markdown(full_report(std::string(kAwkward))), '\n')) {
    if (line.starts_with("```")) in_code = !in_code;
    if (in_code) continue;
    EXPECT_THAT(line,
                Not(::testing::AnyOf(HasSubstr("<"), HasSubstr("[b]"), HasSubstr("*a*"), HasSubstr(";|"))));
  }
  EXPECT_FALSE(in_code);
}

TEST(Junit, IsGreenOnlyIfTheReportConforms) {
  const std::string green = R"(<testsuites name="seqparity" tests="3" failures="0" errors="0")";
  Report report = report_on_gru();
  record(report, key_for(), outcome_of(Verdict::pass));
  EXPECT_THAT(to_junit(report), HasSubstr(green));
  for (int i = 0; i < 4; ++i) record(report, key_for(), outcome_of(Verdict::inconclusive));
  EXPECT_THAT(to_junit(report), HasSubstr(R"(failures="0" errors="2")"));
  record(report, key_for(), failed_outcome());
  EXPECT_THAT(to_junit(report), HasSubstr(R"(failures="3" errors="0")"));
}

TEST(Charts, HeatCellsGetTheirShades) {
  const std::string chart = heat_chart({2, 3, 2, 3, {0, 0.05, 1, 1.01, INFINITY, NAN}});
  EXPECT_THAT(chart,
              AllOf(HasSubstr(R"("shade0" d="M0 0H2v1H0z")"), HasSubstr(R"("shade1" d="M2 0H3v1H2z")"),
                    HasSubstr(R"("shade2" d="M0 1H1v1H0z")"), HasSubstr(R"("shade5" d="M1 1H3v1H1z")")));
  EXPECT_THAT(heat_chart({}), IsEmpty());
  EXPECT_THAT(heat_chart({.rows = Index{1} << 32, .columns = Index{1} << 32}), IsEmpty());
}

TEST(Charts, ZeroAndNanStayInsideTheStepChart) {
  Row row;
  row.tensors["hidden"].by_step = {{0, 0}, {1, NAN}};
  EXPECT_THAT(step_chart(row), HasSubstr(R"("series forward" d="M38 118L268 8")"));
}

}  // namespace
}  // namespace seqparity
