#pragma once

#include "cases/case.h"
#include "cases/finding.h"
#include "oracle/bounds.h"

namespace seqparity {

/// Judges every tensor of a valid result against the step-anchored bound. With `random_data`, what passes is
/// also held to the likely bound, and is suspect if it lies outside.
Judgement judge(const Case& subject, const Result& result, const Contract& contract,
                bool random_data = false);

/// Judges a valid result against given bounds, which must cover its real tensors.
Judgement compare(const Case& subject, const Result& result, const oracle::Bounds& bounds,
                  const Contract& contract);

/// Error over bound for one element: above 1 is a miss, NaN included. It is 0 where nothing is known.
double error_over_bound(double got, const oracle::Ball& ball);

/// About how many bytes judge() needs for a case.
double judging_memory(const Case& subject);

}  // namespace seqparity
