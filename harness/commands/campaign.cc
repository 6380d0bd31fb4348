#include "harness/commands/campaign.h"

#include <chrono>

#include "core/text.h"
#include "formats/conventions.h"
#include "formats/files.h"
#include "fuzz/classes.h"
#include "golden/manifest.h"

namespace seqparity {
namespace {

/// The classes of one layer and type that no case has been in yet.
class Steering {
 public:
  explicit Steering(const Support& support) {
    for (const fuzz::Families& families :
         {fuzz::families_of(*support.layer), fuzz::extra_families(*support.layer, support.limits)}) {
      for (const auto& [family, members] : families) {
        for (const std::string& member : members) uncovered_.push_back(text(family, ":", member));
      }
    }
  }

  /// Empty for a free draw. Some of the classes are costly, so a short campaign does not go only for those.
  std::string aim(fuzz::Random& random) const {
    return uncovered_.empty() || !random.one_in(4) ? "" : random.pick(uncovered_);
  }

  void covered_by(const Case& subject, const std::string& aim) {
    // A backend may rule out the class that was aimed at; one try is enough.
    std::erase(uncovered_, aim);
    if (uncovered_.empty()) return;
    for (const std::string& name : fuzz::classes_of(subject)) std::erase(uncovered_, name);
  }

 private:
  std::vector<std::string> uncovered_;
};

/// The options that decide a campaign's cases, but for those that the rest of its report shows.
std::string describe(const Campaign& campaign, const Settings& settings, const Backend& backend) {
  std::vector<std::string> parts;
  if (campaign.cases > 0) parts.push_back(text(campaign.cases, " cases"));
  if (campaign.seconds > 0) parts.push_back(text(campaign.seconds, " s"));
  if (settings.threads > 0) parts.push_back(text(settings.threads, " threads"));
  if (settings.weights)
    parts.push_back("weights " + golden::sha256(encode_case(*settings.weights)).substr(0, 12));
  if (!backend.data_format.native())
    parts.push_back(text(name_of(backend.data_format.convention), " ", name_of(backend.data_format.layout)));
  return join(parts);
}

/// The layers and types take turns, so that the shortest run that can cover them all does.
std::vector<fuzz::Recipe> essential_in_turns(const std::vector<Support>& supports, std::uint64_t seed) {
  std::multimap<std::size_t, fuzz::Recipe> by_turn;
  for (const Support& support : supports) {
    std::size_t turn = 0;
    for (fuzz::Recipe& recipe : fuzz::essential_plan(*support.layer, support.dtype, support.limits, seed))
      by_turn.emplace(turn++, std::move(recipe));
  }
  std::vector<fuzz::Recipe> recipes;
  recipes.reserve(by_turn.size());
  for (auto& [turn, recipe] : by_turn) recipes.push_back(std::move(recipe));
  return recipes;
}

}  // namespace

void fuzz_backend(const Candidate& candidate, const Settings& settings, const Campaign& campaign,
                  Report& report) {
  start_coverage(report, candidate.backend, settings).campaign =
      describe(campaign, settings, candidate.backend);
  const std::vector<Support> supports = supports_in_scope(candidate.backend, settings);
  if (!candidate.backend.unavailable.empty() || supports.empty()) return;
  std::vector<Steering> steering;
  steering.reserve(supports.size());
  for (const Support& support : supports) steering.emplace_back(support);

  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Batch batch(candidate, settings, report);
  Index number = campaign.shard - 1;
  const std::vector<fuzz::Recipe> essential =
      essential_in_turns(supports, fuzz::derived_seed(settings.seed, static_cast<std::uint64_t>(number)));
  const auto next = [&]() -> Batch::Maker {
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    if ((campaign.cases > 0 && number >= campaign.cases) ||
        (campaign.seconds > 0 && elapsed * static_cast<double>(campaign.backends) >= campaign.seconds))
      return {};
    fuzz::Random random(fuzz::derived_seed(settings.seed, static_cast<std::uint64_t>(number)));
    const Index turn = number / campaign.shards;
    number += campaign.shards;
    if (turn < std::ssize(essential))
      return [&batch, &recipe = essential[turn]] { return batch.draw(recipe); };
    const Index row = random.below(std::ssize(supports));
    const std::uint64_t seed = random.bits();
    const std::string aim = steering[row].aim(random);
    Case subject = batch.draw(
        fuzz::fuzz_recipe(*supports[row].layer, supports[row].dtype, seed, aim, supports[row].limits));
    steering[row].covered_by(subject, aim);
    return [drawn = std::move(subject)]() mutable { return std::move(drawn); };
  };
  batch.run(next, (campaign.cases + campaign.shards - campaign.shard) / campaign.shards);
}

}  // namespace seqparity
