#pragma once

#include <functional>

#include "oracle/comparison.h"

namespace seqparity {

struct JudgeOptions {
  /// What passes the step-anchored bound is also held to its likely one, and is suspect if it lies outside.
  bool random_data = false;
  /// Where the step-anchored bound is too wide, the sensitivity bound is tried too.
  bool sensitivity = true;
  /// Without this, what lies outside the sensitivity bound is at worst suspect, which is quicker to tell.
  bool certify = true;
  /// In place of a single layer's own.
  const Graph* equations = nullptr;
  /// Other answers for some of the tensors. The worse answer for each element is judged.
  const Result* second_answers = nullptr;
  int threads = 1;
  /// A single layer goes without the sensitivity bound if that needs more bytes.
  double max_memory = HUGE_VAL;
  /// Hears what share of each long pass is done.
  std::function<void(double)> progress;
};

/// Judges every tensor of a valid result. Throws Error if the case drops values at random.
Judgement judge(const Case& subject, const Result& result, const Contract& contract,
                const JudgeOptions& options = {});

/// The bounds by which a tensor was judged.
oracle::Balls bounds_behind(const TensorJudgement& tensor, const Case& subject, const Result& result,
                            const Contract& contract);

/// How many elements the tensors of a case and of its result have.
double elements_of(const Case& subject);

/// About how many bytes judge() needs for a case, under contract_for(subject, declared).
double judging_memory(const Case& subject, std::string_view declared = {});

}  // namespace seqparity
