#pragma once

#include "cases/case.h"
#include "cases/finding.h"

namespace seqparity {

/// Puts a finding's message, diagnosis and summary into a convention's names for tensors and gates. Its other
/// fields keep ours, which waivers and reports go by.
void reword(Finding& finding, const Layer& layer, Convention convention);

}  // namespace seqparity
