#pragma once

#include "cases/finding.h"
#include "harness/adapters/declaration.h"

namespace seqparity {

/// The columns of a recurrent layer's input once it is projected.
Index gate_columns(const Case& subject);

/// Whether the kernel always projects its input, but the case has no weight for that.
bool lacks_input_weight(const Declared& declared, const Case& subject);

/// Translates a call's tensors into guarded memory, calls the kernel, and translates its results back.
void call_user_kernel(const UserKernel& kernel, const Declared& declared, const Call& call);

}  // namespace seqparity
