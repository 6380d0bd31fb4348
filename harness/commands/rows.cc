#include "harness/commands/rows.h"

#include <algorithm>

#include "core/error.h"
#include "formats/conventions.h"
#include "reports/evidence.h"

namespace seqparity {
namespace {

/// A convention's name for each result that it has. Empty in our own.
std::map<std::string, std::string> result_names(const Layer& layer, const DataFormat& data_format) {
  std::map<std::string, std::string> names;
  if (data_format_for(layer, data_format).convention == Convention::paddle) return names;
  for (const LibraryTensor& spec : library_tensors(layer, data_format)) {
    if (spec.role != Role::output && spec.role != Role::gradient) continue;
    for (const std::string& native : spec.natives) names.emplace(native, spec.name);
  }
  return names;
}

}  // namespace

RowKey row_key(const Backend& backend, const Case& subject) {
  const Support* support = backend.support_for(*subject.layer, subject.dtype);
  const bool declared = subject.contract.empty() && support != nullptr;
  return {backend.name, subject.layer, subject.dtype, declared ? support->contract : subject.contract};
}

std::vector<Support> supports_in_scope(const Backend& backend, const Settings& settings) {
  std::vector<Support> supports = backend.supports;
  std::erase_if(supports, [&](const Support& support) {
    return !settings.layers.empty() && !contains(settings.layers, support.layer);
  });
  return supports;
}

Row& start_row(Report& report, const RowKey& key, const DataFormat& data_format, const Support* support) {
  Row& row = row_of(report, key);
  if (row.evidence) return row;
  Evidence& evidence = row.evidence.emplace(Evidence{.names = result_names(*key.layer, data_format)});
  if (support == nullptr) return row;
  for (const std::string& name : support->withheld) {
    if (evidence.names.empty() || evidence.names.contains(name)) evidence.absent.push_back(name);
  }
  return row;
}

BackendReport& start_coverage(Report& report, const Backend& backend, const Settings& settings, bool named) {
  BackendReport& added = add_backend(report, backend, named);
  if (!backend.unavailable.empty()) return added;
  for (Support support : supports_in_scope(backend, settings)) {
    if (support.limits.fixed_weights && !settings.weights)
      throw Error(
          text(backend.name, " has fixed weights, so it needs them: give --weights, or weights= in Python"));
    Row& row = start_row(report, {backend.name, support.layer, support.dtype, support.contract},
                         backend.data_format, &support);
    row.evidence->limits = backend.exclusions(support);
    if (!support.backward) row.evidence->limits.emplace_back("has no backward");
    if (settings.weights) {
      support.limits.widths = {validate(*settings.weights)[support.layer->width_symbols().front()]};
      for (const AttributeSpec& spec : support.layer->extra_attributes) {
        if (spec.of_network && spec.kind == AttributeSpec::Kind::choice)
          support.limits.attributes[spec.name] = {spec.value_in(settings.weights->attributes)};
      }
    }
    require_coverage(row, support);
  }
  return added;
}

void require_layers(Report& report, const Settings& settings) {
  for (const Layer* layer : settings.layers) {
    const auto has_it = [&](const BackendReport& backend) {
      return std::any_of(backend.rows.begin(), backend.rows.end(),
                         [&](const Row& row) { return row.layer == layer->name; });
    };
    if (settings.interrupted() || std::any_of(report.backends.begin(), report.backends.end(), has_it))
      continue;
    add_new(report.undecided, {text(layer->name,
                                    " was asked for, but nothing of it was checked: leave it out, "
                                    "or name a backend that has it")});
  }
}

}  // namespace seqparity
