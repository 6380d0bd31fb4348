#pragma once

#include <functional>
#include <mutex>

#include "fuzz/plan.h"
#include "harness/commands/rows.h"
#include "harness/commands/second_offers.h"
#include "harness/triage/triage.h"

namespace seqparity {

/// Runs a stream of drawn cases on one backend, several at once, and records them in the order of drawing.
class Batch {
 public:
  Batch(const Candidate& candidate, const Settings& settings, Report& report);

  /// Draws one case, while others are drawn or examined.
  using Maker = std::function<Case()>;

  /// `next` gives nothing at the end. Calls of `next` do not overlap, nor do those of `recorded`.
  void run(const std::function<Maker()>& next, Index total,
           const std::function<void(const Outcome&)>& recorded = {});

  /// The case of a recipe, cut down to what the backend declares.
  Case draw(fuzz::Recipe recipe) const;

  const Triage& triage() const { return triage_; }

 private:
  struct Examined {
    Case subject;  ///< Without its tensors, unless there are findings.
    Outcome outcome;
  };

  Examined examine(CaseRunner& runner, Case subject, SecondOffers& offers);
  /// The cases that now fail. Any other change in the kernel's answers leaves its row undecided.
  std::vector<Examined> offer_again(CaseRunner& runner, const SecondOffers& offers, std::mutex& recording);
  /// False if the run must end here.
  bool record(Examined& examined);

  const Candidate& candidate_;
  const Settings& settings_;
  Report& report_;
  Triage triage_;
  std::map<const Layer*, std::atomic<int>> hangs_;
};

}  // namespace seqparity
