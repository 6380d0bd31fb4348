#pragma once

#include <vector>

#include "fuzz/generate.h"

namespace seqparity::fuzz {

/// A case before it is drawn.
struct Recipe {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  CaseRequest request;
  std::uint64_t seed = 0;

  Case draw() const;
};

/// A few small and plain cases, which together ask for every tensor of the layer on ordinary values, with
/// several sequences of several steps. The first asks for most of them.
std::vector<Recipe> essential_plan(const Layer& layer, DType dtype, const Limits& limits, std::uint64_t seed);

/// The cases of the gate for one layer and type, cheap ones first. They cover every class of families_of()
/// and every experiment; `quick` only repeats them less.
std::vector<Recipe> gate_plan(const Layer& layer, DType dtype, std::uint64_t seed, bool quick);

/// The gate's further cases for the extras within a kernel's limits. None if there are none.
std::vector<Recipe> extras_plan(const Layer& layer, DType dtype, const Limits& limits, std::uint64_t seed,
                                bool quick);

/// The same for networks.
std::vector<Recipe> network_plan(const Layer& layer, DType dtype, const Limits& limits, std::uint64_t seed,
                                 bool quick);

/// A case of a fuzzing campaign. It is in the class `aim` ("family:member") if that is not empty.
Recipe fuzz_recipe(const Layer& layer, DType dtype, std::uint64_t seed, const std::string& aim,
                   const Limits& limits = {});

}  // namespace seqparity::fuzz
