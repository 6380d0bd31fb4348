#pragma once

#include "optimized/gpu/runtime.h"
#include "tests/optimized/hash_cases.h"

namespace seqparity::testing {

/// The hash cases, and those that take the other paths on an emulated device or on a real one.
inline std::vector<Recipe> gpu_recipes() {
  // A resident launch takes at most 64 sequences a multiprocessor at once.
  const Index crowd = Index{175} * gpu::current_limits().multiprocessors;
  std::vector<Recipe> recipes = hash_recipes();
  recipes.insert(recipes.end(), {
                                    // Blocks of two warps that take group after group; many parcels of ranks.
                                    {"gru", crowd, {2, 0, 3, 1}, 11, 0, "reverse=true"},
                                    {"lstm", crowd, {2, 0, 3, 1}, 9},
                                    // Weights that are only partly in shared memory.
                                    {"gru", 3, {3, 1, 2}, 101},
                                    {"lstm", 3, {3, 1, 2}, 97},
                                    {"gru", 3, {3, 1, 2}, 150, 0, "linear_before_reset=true"},
                                    // A launch a phase, with partial tiles on every side.
                                    {"gru", 19, {1, 4, 1, 0, 2, 1, 1}, 203, 0, "reverse=true,accumulate"},
                                    {"gru", 3, {2, 0, 3}, 202, 0, "linear_before_reset=true,-h0"},
                                    {"lstm", 19, {1, 4, 1, 0, 2, 1, 1}, 177, 0, "-cell"},
                                    {"gated_recurrent", 3, {2, 0, 1}, 200, 0, "schedule=sequence"},
                                });
  return recipes;
}

}  // namespace seqparity::testing
