#pragma once

#include "formats/forms.h"

namespace seqparity {

/// For a layer with heads: reads its widths off a library's tensors, and sets those of the case's attributes
/// that only the shapes tell. Each required input must be there, with `row_axes` axes before its own. The
/// shapes of the others are not checked. Throws Error in the library's terms.
Sizes measure_heads(Case& subject, const std::vector<Form>& forms, const Tensors& theirs,
                    std::size_t row_axes);

}  // namespace seqparity
