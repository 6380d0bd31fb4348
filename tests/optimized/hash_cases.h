#pragma once

#include <string>
#include <vector>

#include "cases/backend.h"
#include "tests/optimized/sample_case.h"

// The cases whose results are kept as hashes in hashes.txt. A backend that follows docs/reproducibility.md
// reproduces them all. Link seqparity::hash_cases, which needs no test library.

namespace seqparity::testing {

const std::vector<Recipe>& hash_recipes();
/// Those for rnn, the projection and hard_sigmoid, which a backend may lack.
const std::vector<Recipe>& extra_hash_recipes();
/// Those for linear_attention, which a backend may lack too.
const std::vector<Recipe>& attention_recipes();

/// Of the names and bits of all tensors. Every NaN counts as the same.
std::string hash_of(const Result& result);

/// What hashes.txt would hold for this backend: a line "HASH NAME" for each recipe and type,
/// less the extra ones that it does not declare.
std::vector<std::string> hash_lines(const Backend& backend, int threads);

/// The backend's lines that are not in hashes.txt. Empty if it has the same bits.
std::vector<std::string> hash_mismatches(const Backend& backend);

}  // namespace seqparity::testing
