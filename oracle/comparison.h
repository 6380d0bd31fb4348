#pragma once

#include "cases/case.h"
#include "cases/finding.h"
#include "oracle/bounds.h"

namespace seqparity {

/// Judges a valid result against given bounds, which must cover its real tensors.
Judgement compare(const Case& subject, const Result& result, const oracle::Bounds& bounds,
                  const Contract& contract);

/// Gives each direction the worst verdict of its tensors.
void summarise(const Case& subject, Judgement& judgement);

/// Error over bound for one element: above 1 is a miss, NaN included. It is 0 where nothing is known.
double error_over_bound(double got, const oracle::Ball& ball);

}  // namespace seqparity
