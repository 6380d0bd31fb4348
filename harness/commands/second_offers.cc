#include "harness/commands/second_offers.h"

#include <bit>

#include "core/text.h"

namespace seqparity {

std::string SecondOffers::Offer::difference(const Outcome& again) const {
  constexpr std::string_view kAdvice =
      "; a kernel must answer the same case in the same way throughout a run";
  if (skipped.empty() && !again.skipped.empty())
    return text("at the end, the kernel declined a case that it had taken (", again.skipped, ")", kAdvice);
  if (!skipped.empty() && again.skipped.empty())
    return text("at the end, the kernel took a case that it had declined (", skipped, ")", kAdvice);
  if (not_judged == again.judgement.not_judged) return "";
  return text("at the end, the kernel returned other tensors for a case than it had before", kAdvice);
}

void SecondOffers::note(const Case& subject, const Outcome& outcome) {
  constexpr Index kLastKept = 64;
  // A reason may quote the case, and so be new each time.
  constexpr std::size_t kMostAnswers = 8;
  // An experiment may have been what was skipped.
  if (!outcome.findings.empty() || (!outcome.skipped.empty() && !subject.property.empty())) return;
  std::map<std::string, Index>& answers = answers_[{subject.layer, subject.dtype}];
  std::string answer = outcome.judgement.not_judged.empty() ? "whole" : "part";
  if (!outcome.skipped.empty()) {
    answer = "declined: " + outcome.skipped;
    if (answers.size() >= kMostAnswers && !answers.contains(answer)) answer = "declined";
  }
  const Index count = ++answers[answer];
  if (count > kLastKept || !std::has_single_bit(static_cast<std::uint64_t>(count))) return;
  offers_.push_back({subject, outcome.skipped, outcome.judgement.not_judged});
  offers_.back().subject.property.clear();
}

}  // namespace seqparity
