#pragma once

#include "formats/document.h"

namespace seqparity {

/// One array as numpy.save writes it: versions 1 to 3, either byte order, C or Fortran order.
Tensor parse_npy(std::string_view bytes, Index memory_limit);

/// Each NAME.npy of a folder as the tensor NAME. Other files, and hidden ones, are left alone.
Document read_npy_folder(const std::filesystem::path& folder, Index memory_limit);

}  // namespace seqparity
