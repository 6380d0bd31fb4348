#pragma once

#include "cases/case.h"
#include "cases/finding.h"

// Distances from a run of the whole layer in hardware floating point. They inform; only the bound decides.

namespace seqparity {

/// The wanted tensors as float64, computed by the plain loops in double.
Result run_in_double(const Case& subject);
/// The same, in double for narrower cases and in long double for float64.
Result run_more_precisely(const Case& subject);

/// Fills in each tensor's end_to_end_error, unless the plain loops would take much longer than the judging.
void measure_end_to_end(const Case& subject, const Result& result, Judgement& judgement);

/// The names of the fixed_tolerances() that would reject the result, against a run in double.
std::vector<std::string> rejecting_tolerances(const Case& subject, const Result& result);

/// The root mean square of a - b.
double rms_distance(const Tensor& a, const Tensor& b);

}  // namespace seqparity
