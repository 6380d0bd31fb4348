#pragma once

#include <string>
#include <vector>

#include "cases/case.h"
#include "fuzz/random.h"

namespace seqparity::fuzz {

/// The kinds of values that can be drawn for any layer, "ordinary" first.
const std::vector<std::string>& data_kinds();
/// More kinds, which only mean something along a recurrence.
const std::vector<std::string>& recurrent_data_kinds();

/// Whether values of this kind are independent enough for the likely bound.
bool is_random_data(const std::string& kind);

/// Whether the state of a recurrent layer stays bounded, however long the sequence.
bool is_calm(const Attributes& attributes);

/// Whether a gate of the layer decides how much of a state is kept, so that errors can add up over many
/// steps.
bool has_memory_gate(const Layer& layer);

/// Fills a case's real tensors with values of the kind that `subject.data` names. Tensors in `zeros` get
/// zeros. With `contractive`, recurrent weights are so small that errors fade from step to step, which lets
/// balls be carried end to end.
void fill_values(Case& subject, const std::vector<std::string>& zeros, bool contractive, Random& random);

/// Makes a square matrix a signed permutation.
void fill_signed_permutation(Tensor& matrix, Random& random);

/// The same case with sparse weights and upstream gradients. Its sums have few terms, so that an error which
/// is only unlikely on dense data lies outside the worst-case bound.
Case sparse_variant(const Case& subject);

}  // namespace seqparity::fuzz
