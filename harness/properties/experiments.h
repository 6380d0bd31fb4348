#pragma once

#include "harness/properties/checked_case.h"

// Each puts one property to the test, by further calls. One that does not apply to a case notes nothing.

namespace seqparity::experiments {

// Between sequences.
void isolation(CheckedCase& checked);
void nan_propagation(CheckedCase& checked);
void any_batch(CheckedCase& checked);
void chunks(CheckedCase& checked);

// Between calls.
void repeated_calls(CheckedCase& checked);
void weights_in_place(CheckedCase& checked);
void backward_twice(CheckedCase& checked);
void gradient_subsets(CheckedCase& checked);
void thread_counts(CheckedCase& checked);
void inference(CheckedCase& checked);

// Against other oracles than the step-anchored bound.
void against_truth(CheckedCase& checked);
void finite_differences(CheckedCase& checked);
/// In a network that drops values between its layers, whatever the mask.
void dropout(CheckedCase& checked);
void drift(CheckedCase& checked);

/// The case's sequences, on either side of enough zeros to take a tensor past 2^31 elements.
void large_indices(CheckedCase& checked);
/// The bytes that large_indices() writes.
double large_indices_memory(const Case& subject);

}  // namespace seqparity::experiments
