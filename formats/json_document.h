#pragma once

#include "formats/document.h"

namespace seqparity {

/// The members of "attributes" join the other keys as metadata.
Document parse_json_document(std::string_view source, Index memory_limit);

/// Metadata named in `attributes` goes under that key. Each number is exact, even when read as float64.
std::string encode_json_document(const DocumentView& document, const std::vector<std::string>& attributes);

}  // namespace seqparity
