#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "reports/report.h"

namespace seqparity::cli {

/// What to say where the program that pip installs is needed.
std::string needs_python(std::string_view what);

/// The case that --weights names or, if it names a folder, one for each part of a model. Without it, one
/// empty path.
std::vector<std::filesystem::path> parts_of(const Arguments& arguments);

/// Calls `work` with the settings of each part. What it adds to the report is then named after that part.
void for_each_part(const Arguments& arguments, Report& report,
                   const std::function<void(const Settings&)>& work);

}  // namespace seqparity::cli
