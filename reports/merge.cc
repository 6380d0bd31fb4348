#include "reports/merge.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "reports/evidence.h"
#include "reports/summary.h"

namespace seqparity {
namespace {

using Identity = std::map<std::string, std::string>;

/// What shards of one campaign ask of a backend that is available.
void add_campaign(Identity& identity, const BackendReport& backend) {
  if (!backend.unavailable.empty()) return;
  const std::string of = " for " + in_quotes(backend.name);
  identity["campaign" + of] = backend.campaign.value_or("not recorded");
  if (!backend.campaign) return;
  std::vector<std::string> titles;
  for (const Row& row : backend.rows) {
    titles.push_back(title_of(row));
    if (!row.evidence) continue;
    const std::string of_row = text(of, ", ", in_quotes(title_of(row)), ",");
    identity["list of limits" + of_row] = join(row.evidence->limits);
    identity["list of absent tensors" + of_row] = join(row.evidence->absent);
    identity["need for backward" + of_row] = row.backward.required ? "declared" : "not declared";
  }
  std::sort(titles.begin(), titles.end());
  identity["list of layers" + of] = join(titles);
  identity["list of claims" + of] = join(backend.claims);
}

std::string subcommand_of(const Report& report) {
  return report.command.substr(0, report.command.find(" -"));
}

/// All that must be equal in reports that belong together, where both have it.
Identity identity_of(const Report& report) {
  Identity identity = {{"version", report.version},
                       {"command", subcommand_of(report)},
                       {"seed", report.seed ? text(*report.seed) : "none"},
                       {"shard count", text(report.shards.count)},
                       {"strictness", report.strict ? "strict" : "not strict"}};
  // Shards of one campaign run the same backends in the same way; whole runs need not.
  if (report.shards.count == 1) return identity;
  std::vector<std::string> backends;
  for (const BackendReport& backend : report.backends) {
    backends.push_back(backend.name);
    add_campaign(identity, backend);
  }
  std::sort(backends.begin(), backends.end());
  identity["shard's list of backends"] = join(backends);
  return identity;
}

/// The pieces of work in a report, none of which another may repeat.
std::vector<std::string> work_in(const Report& report) {
  std::vector<std::string> work;
  if (report.shards.count > 1) {
    for (const Index shard : report.shards.present)
      work.push_back(text("shard ", shard, "/", report.shards.count));
    return work;
  }
  for (const BackendReport& backend : report.backends) {
    for (const Row& row : backend.rows) work.push_back(in_quotes(backend.name + " " + title_of(row)));
  }
  for (const SelftestRow& row : report.selftest) work.push_back("the kernel " + in_quotes(row.kernel));
  return work;
}

void check_together(const std::vector<NamedReport>& parts) {
  const NamedReport& first = parts.front();
  std::map<std::string, std::pair<std::string, const NamedReport*>> known;
  std::map<std::string, const NamedReport*> done;
  for (const NamedReport& part : parts) {
    for (const auto& [what, found] : identity_of(part.report)) {
      const auto& [wanted, owner] = known.try_emplace(what, found, &part).first->second;
      if (found == wanted) continue;
      throw Error(text(part.name, ": its ", what, " is ", in_quotes(found), ", but that of ", owner->name,
                       " is ", in_quotes(wanted)));
    }
    if (part.report.waivers != first.report.waivers) {
      throw Error(text(part.name, ": its waivers differ from those of ", first.name));
    }
    for (const std::string& work : work_in(part.report)) {
      const NamedReport* owner = done.emplace(work, &part).first->second;
      if (owner != &part)
        throw Error(text(part.name, ": ", work, " is also in ", owner->name, ", so it would count twice"));
    }
  }
}

void add_to(Report& merged, const BackendReport& part) {
  const std::size_t known = merged.backends.size();
  BackendReport& backend = merged.backend(part.name);
  if (merged.backends.size() > known) {
    backend = part;
    return;
  }
  backend.named |= part.named;
  if (backend.unavailable.empty()) backend.unavailable = part.unavailable;
  if (!backend.campaign) backend.campaign = part.campaign;
  add_new(backend.code_paths, part.code_paths);
  add_new(backend.claims, part.claims);
  for (const Row& row : part.rows) backend.row(row.layer, row.dtype, row.contract) += row;
}

/// Rows of the first release are counted together, so those of one whole run could carry another's.
void keep_undecided(Report& merged, const Report& part) {
  for (const BackendReport& backend : part.backends) {
    if (part.shards.count > 1 || decide(merged, merged.backend(backend.name)).status != Status::conforms)
      continue;
    for (const std::string& reason : missing_evidence(backend))
      merged.undecided.push_back(text(backend.name, ": ", reason));
  }
}

}  // namespace

Report merge(const std::vector<NamedReport>& parts) {
  if (parts.empty()) throw Error("expected at least one report to merge, but found none");
  check_together(parts);
  // In the order of the shards, so that the order of the files does not choose the examples.
  std::multimap<std::vector<Index>, const Report*> in_order;
  for (const NamedReport& part : parts) in_order.emplace(part.report.shards.present, &part.report);

  Report merged = *in_order.begin()->second;
  in_order.erase(in_order.begin());
  for (const auto& entry : in_order) {
    const Report& part = *entry.second;
    if (part.command != merged.command) merged.command = subcommand_of(part);
    add_new(merged.machines, part.machines);
    add_new(merged.shards.present, part.shards.present);
    add_new(merged.failures, part.failures);
    add_new(merged.undecided, part.undecided);
    add_new(merged.notes, part.notes);
    if (part.summary) add_new(merged.summary ? *merged.summary : merged.summary.emplace(), *part.summary);
    merged.selftest.insert(merged.selftest.end(), part.selftest.begin(), part.selftest.end());
    for (const BackendReport& backend : part.backends) add_to(merged, backend);
  }
  for (const NamedReport& part : parts) keep_undecided(merged, part.report);
  std::sort(merged.shards.present.begin(), merged.shards.present.end());
  merged.shards.merged = true;
  return merged;
}

}  // namespace seqparity
