#pragma once

#include <string>
#include <string_view>

#include "reports/report.h"

// A report as text. In each form, names and messages from users stay text, and the result is valid UTF-8.

namespace seqparity {

/// In bytes, for reports and waiver files. Give it to read_file(), so that a larger one is not read at all.
inline constexpr Index kLargestReportFile = 256'000'000;

/// An estimate of the bytes that parse_report() or parse_waivers() takes at its peak.
Index parsing_memory(std::string_view json);

/// As report.schema.json describes it.
std::string to_json(const Report& report);
/// The reverse. Throws Error, starting with `name`. Keys from a later release of the same format are ignored.
Report parse_report(std::string_view json, std::string_view name);

/// A short table and the verdict, then the findings. A failure ends with the command that replays it.
std::string to_terminal(const Report& report);

/// A suite for each backend and a test for each row. It has a failure or an error unless the report conforms.
std::string to_junit(const Report& report);
/// For a CI summary, in GitHub's dialect.
std::string to_markdown(const Report& report);
/// One page, with no script and nothing to fetch.
std::string to_html(const Report& report);

}  // namespace seqparity
