#include "diagnosis/diagnosis.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "diagnosis/hypotheses.h"

namespace seqparity {
namespace {

using namespace diagnosis;

enum class Of : std::uint8_t { single_layers, networks, both };

/// A kind of cause. It is tried on a result, or by running the kernel again.
struct Hypothesis {
  void (*on_result)(Failure&) = nullptr;
  Reach reach = Reach::batch;
  Of results = Of::single_layers;
  std::optional<Explanation> (*by_reruns)(Reruns&) = nullptr;
};

/// In order of precedence.
constexpr std::array<Hypothesis, 17> kHypotheses = {{
    {try_wiring, Reach::batch, Of::networks},
    {try_conventions, Reach::step, Of::both},
    {try_exchanged_axes},
    {try_routing},
    {try_gradients, Reach::batch, Of::both},
    {try_state_in_place},
    {try_patterns, Reach::batch, Of::both},
    {try_rounding, Reach::step, Of::both},
    {try_edits},
    {try_precision, Reach::step, Of::both},
    {.by_reruns = try_ways_of_calling},
    {.by_reruns = try_width_one},
    {.by_reruns = try_lengths},
    {.by_reruns = try_options},
    {try_location},
    {try_part_location, Reach::batch, Of::networks},
    {.by_reruns = try_saturation},
}};

std::optional<Explanation> first_by_reruns(Reruns& reruns) {
  for (const Hypothesis& hypothesis : kHypotheses) {
    if (hypothesis.by_reruns == nullptr) continue;
    if (std::optional<Explanation> explanation = hypothesis.by_reruns(reruns)) return explanation;
  }
  return std::nullopt;
}

std::vector<Explanation> all_on_result(Failure failure) {
  for (const Hypothesis& hypothesis : kHypotheses) {
    // Each explanation that fits costs a judging of the whole result.
    if (!failure.found().empty() && !failure.is_small()) break;
    failure.reach = hypothesis.reach;
    const Of other = failure.subject.layer->is_network() ? Of::single_layers : Of::networks;
    if (hypothesis.on_result != nullptr && hypothesis.results != other) hypothesis.on_result(failure);
  }
  return failure.found();
}

}  // namespace

std::vector<Explanation> explain(const JudgedResult& failed, const std::optional<Explanation>& confirm) {
  constexpr int kPlenty = 1000;
  if (failed.judgement.worst() != Verdict::fail) return {};
  return all_on_result({failed, confirm, kPlenty});
}

std::optional<Explanation> explain_alone(const JudgedResult& failed) {
  constexpr std::size_t kMostRivals = 2;
  // The user's case may be of any size.
  constexpr int kMostJudgings = 3;
  if (failed.judgement.worst() != Verdict::fail) return std::nullopt;
  const std::vector<Explanation> fitting = all_on_result({failed, std::nullopt, kMostJudgings});
  if (fitting.empty()) return std::nullopt;
  Explanation best = fitting.front();
  std::vector<std::string> kinds = {best.id.substr(0, best.id.find(':'))};
  for (auto rival = fitting.begin() + 1; rival != fitting.end() && kinds.size() <= kMostRivals; ++rival) {
    // An edit, or a looser bound, is mostly another way to say what is said already.
    const std::string kind = rival->id.substr(0, rival->id.find(':'));
    if (rival->id.empty() || rival->tentative || rival->edit || (kind == "contract" && contains(kinds, kind)))
      continue;
    best.words += "; or: " + rival->words;
    kinds.push_back(kind);
  }
  return best;
}

std::optional<Explanation> find_cause(const KernelAtHand& kernel, const Case& failing,
                                      const Finding& finding) {
  if (failing.property == "large_indices") return std::nullopt;
  Reruns reruns(kernel, failing);
  if (finding.property == "no_crash") return try_alignment(reruns);
  if (!reruns.gather_witnesses()) return std::nullopt;

  std::optional<Explanation> on_results = reruns.fitting_all_witnesses();
  if (on_results && !on_results->id.empty() && !on_results->edit) return on_results;
  // An equation may be wrong only in some calls. Then the cause says in which, and the edit says how.
  std::optional<Explanation> cause = first_by_reruns(reruns);
  if (!cause || !on_results) return cause ? cause : on_results;
  if (cause->id.empty() || (cause->tentative && on_results->edit)) return on_results;
  if (!on_results->words.empty()) cause->words += ": " + on_results->words;
  cause->site = on_results->site;
  return cause;
}

}  // namespace seqparity
