#pragma once

#include "diagnosis/failure.h"
#include "diagnosis/reruns.h"

namespace seqparity::diagnosis {

// Each adds to a Failure the explanations of its kind that fit.

/// In a network: states, rows and gradients that go to the wrong layer or direction.
void try_wiring(Failure& failure);
/// With no cause: the layer and direction that first go wrong, where the result shows that.
void try_part_location(Failure& failure);
/// Other attributes, other arrangements of the parameters, and tensors ignored or counted twice.
void try_conventions(Failure& failure);
/// Rows and states that go to the wrong sequence or step.
void try_routing(Failure& failure);
/// Heads that are grouped the other way round, and a state that is transposed.
void try_exchanged_axes(Failure& failure);
/// Gradients that are overwritten, left zero, or miss a term.
void try_gradients(Failure& failure);
/// A state that is overwritten while later columns still need it.
void try_state_in_place(Failure& failure);
/// Where the misses lie.
void try_patterns(Failure& failure);
/// Every single edit of the equations.
void try_edits(Failure& failure);
/// A looser contract whose rounding shows in the result.
void try_rounding(Failure& failure);
/// Approximate activations, and any other looser contract.
void try_precision(Failure& failure);
/// With no cause: the equation or the tensor that first goes wrong, where the result shows that.
void try_location(Failure& failure);
/// That site; empty if the result does not show it.
std::string first_wrong_site(const Failure& failure);
/// The equations that read a block of the input, by the block's first column, each before those that read it.
std::vector<std::pair<Index, std::string>> gates_of(const Graph& graph);

// Each runs the kernel again, and gives the explanation of its kind that fits.

std::optional<Explanation> try_alignment(Reruns& reruns);
/// Threads, inference, what is wanted, and accumulation.
std::optional<Explanation> try_ways_of_calling(Reruns& reruns);
std::optional<Explanation> try_width_one(Reruns& reruns);
/// A neighbouring sequence, a single step, or a length at the end of a chunk.
std::optional<Explanation> try_lengths(Reruns& reruns);
/// Whether one of its explanations fits the failing case. Unset for any other.
std::optional<bool> fits_by_lengths(const Reruns& reruns, const std::string& id);
/// An attribute or a parameter that backward alone mishandles.
std::optional<Explanation> try_options(Reruns& reruns);
/// With no cause: the forward equation that goes wrong, found by saturating one at a time.
std::optional<Explanation> try_saturation(Reruns& reruns);

}  // namespace seqparity::diagnosis
