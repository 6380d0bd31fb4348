#pragma once

#include "formats/document.h"

namespace seqparity {

/// From the first 9 bytes of a file. Throws Error if they are not those of safetensors, or pass the limit.
Index safetensors_header_size(std::string_view start);

/// The tensors must fill the data exactly, as the format requires.
Document parse_safetensors(std::string_view bytes, Index memory_limit);

/// The bytes depend on nothing but the document. Every tensor is aligned to its element size.
std::string encode_safetensors(const DocumentView& document);

}  // namespace seqparity
