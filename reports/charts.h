#pragma once

#include "reports/report.h"

// Inline SVG for the HTML page. The colours come from its style sheet.

namespace seqparity {

/// Error over bound against the step, both on log scales, forward and backward. Empty if the row has no
/// steps.
std::string step_chart(const Row& row);

/// With its key. Empty if the map is.
std::string heat_chart(const HeatMap& map);

}  // namespace seqparity
