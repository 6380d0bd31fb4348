#pragma once

#include <string_view>

#include "reports/summary.h"

namespace seqparity {

/// Each term that a report uses, with its meaning.
const Lines& glossary();

/// From the glossary, or the properties. Empty if it is not a term.
std::string meaning_of(std::string_view term);

}  // namespace seqparity
