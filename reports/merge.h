#pragma once

#include "reports/report.h"

namespace seqparity {

struct NamedReport {
  std::string name;  ///< For errors.
  Report report;
};

/// Joins the shards of one campaign, or whole runs on different backends or layers. Throws Error if they
/// differ in version, subcommand, seed, shard count, strictness or waivers, or if a case would be counted
/// twice. With a shard missing, the result is undecided at best.
Report merge(const std::vector<NamedReport>& parts);

}  // namespace seqparity
