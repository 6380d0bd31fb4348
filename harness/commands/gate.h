#pragma once

#include "harness/commands/batch.h"

namespace seqparity {

/// The cases of `check` for a backend, with the layers and types taking turns so that small cases come first.
std::vector<fuzz::Recipe> gate_recipes(const Backend& backend, const Settings& settings);

/// The further cases of `check --large`. Throws Error if one would need too much memory.
std::vector<fuzz::Recipe> large_recipes(const Backend& backend, const Settings& settings);

/// Runs the gate on one backend. With `named` false, one that is unavailable is only listed as not run.
void check(const Candidate& candidate, const Settings& settings, Report& report, bool named = true);

/// The same on a batch of the caller's, which sees each outcome.
void check(Batch& batch, const std::vector<fuzz::Recipe>& recipes,
           const std::function<void(const Outcome&)>& recorded);

}  // namespace seqparity
