#pragma once

#include "harness/commands/settings.h"
#include "reports/report.h"

// How a backend's declarations and cases become rows of a report.

namespace seqparity {

RowKey row_key(const Backend& backend, const Case& subject);

/// The backend's supports that the settings select.
std::vector<Support> supports_in_scope(const Backend& backend, const Settings& settings);

/// The row, under the rule of evidence. Its reasons name tensors as `data_format` does. `support` may be
/// null.
Row& start_row(Report& report, const RowKey& key, const DataFormat& data_format, const Support* support);

/// Adds a backend for `check` or `fuzz`, with a row that needs coverage for each support in scope.
BackendReport& start_coverage(Report& report, const Backend& backend, const Settings& settings,
                              bool named = true);

/// Leaves the report undecided if no backend has a row for a layer that the settings name.
void require_layers(Report& report, const Settings& settings);

}  // namespace seqparity
