#pragma once

#include "harness/commands/settings.h"
#include "reports/report.h"

namespace seqparity {

/// Runs the ordinary gate on the project's own faulty and correct kernels, in workers of `program`. With
/// `kernels` empty it takes all, but those that need the large case only if the settings ask for that.
void run_selftest(const std::filesystem::path& program, const Settings& settings,
                  const std::vector<std::string>& kernels, Report& report);

}  // namespace seqparity
