#include "harness/commands/gate.h"

#include "harness/properties/experiments.h"

namespace seqparity {
namespace {

fuzz::Recipe large_recipe(const Layer& layer, std::uint64_t seed) {
  fuzz::CaseRequest request{{{"width", "16"}, {"wanted", "inference"}}, "large_indices", {3, 2, 4}};
  for (const AttributeSpec& spec : layer.attributes) request.classes[spec.name] = spec.default_value();
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role == Role::input && spec.optional && !spec.extra)
      request.classes[spec.name] = spec.content == Content::bias ? "random" : "absent";
    if (spec.role == Role::output && !spec.optional) request.wanted.push_back(spec.name);
  }
  return {&layer, DType::float32, request, fuzz::derived_seed(seed, layer.name)};
}

}  // namespace

std::vector<fuzz::Recipe> gate_recipes(const Backend& backend, const Settings& settings) {
  const std::vector<Support> supports = supports_in_scope(backend, settings);
  std::multimap<double, fuzz::Recipe> by_progress;
  const auto add = [&](std::vector<fuzz::Recipe> plan) {
    for (std::size_t i = 0; i < plan.size(); ++i)
      by_progress.emplace(static_cast<double>(i) / static_cast<double>(plan.size()), std::move(plan[i]));
  };
  for (const Support& support : supports) {
    std::vector<fuzz::Recipe> plan =
        fuzz::gate_plan(*support.layer, support.dtype, settings.seed, settings.quick);
    for (fuzz::Recipe& recipe :
         fuzz::extras_plan(*support.layer, support.dtype, support.limits, settings.seed, settings.quick))
      plan.push_back(std::move(recipe));
    add(std::move(plan));
    add(fuzz::network_plan(*support.layer, support.dtype, support.limits, settings.seed, settings.quick));
  }
  std::vector<fuzz::Recipe> recipes;
  recipes.reserve(by_progress.size());
  for (auto& [progress, recipe] : by_progress) recipes.push_back(std::move(recipe));
  return recipes;
}

void check(Batch& batch, const std::vector<fuzz::Recipe>& recipes,
           const std::function<void(const Outcome&)>& recorded) {
  auto next = recipes.begin();
  batch.run(
      [&]() -> Batch::Maker {
        if (next == recipes.end()) return {};
        return [&batch, recipe = next++] { return batch.draw(*recipe); };
      },
      std::ssize(recipes), recorded);
}

std::vector<fuzz::Recipe> large_recipes(const Backend& backend, const Settings& settings) {
  std::vector<fuzz::Recipe> recipes;
  for (const Support& support : supports_in_scope(backend, settings)) {
    if (!settings.large || support.dtype != DType::float32) continue;
    recipes.push_back(large_recipe(*support.layer, settings.seed));
    settings.require_memory(experiments::large_indices_memory(recipes.back().draw()));
  }
  return recipes;
}

void check(const Candidate& candidate, const Settings& settings, Report& report, bool named) {
  start_coverage(report, candidate.backend, settings, named);
  if (!candidate.backend.unavailable.empty()) return;
  const std::vector<fuzz::Recipe> large = large_recipes(candidate.backend, settings);
  // No case is drawn outside a backend's limits, so each of them counts as one skip.
  for (const Support& support : supports_in_scope(candidate.backend, settings)) {
    for (const std::string& exclusion : candidate.backend.exclusions(support))
      record(report, {candidate.backend.name, support.layer, support.dtype, support.contract},
             {.skipped = exclusion});
  }
  Batch batch(candidate, settings, report);
  check(batch, gate_recipes(candidate.backend, settings), {});
  // One at a time, for their memory.
  for (const fuzz::Recipe& recipe : large) check(batch, {recipe}, {});
}

}  // namespace seqparity
