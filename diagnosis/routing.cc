#include <algorithm>
#include <numeric>

#include "core/sequence_to_batch.h"
#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "fuzz/cut.h"
#include "oracle/end_to_end.h"

namespace seqparity::diagnosis {
namespace {

std::vector<Index> inverse_of(const std::vector<Index>& order) {
  std::vector<Index> inverse(order.size());
  for (Index i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

void keep_only_rows(Variant& variant) {
  std::erase_if(variant.result, [&](const auto& entry) {
    return variant.subject.layer->tensor(entry.first).rows != Rows::ragged;
  });
  variant.forget_backward();
}

/// The names of a layer's initial states, each with the output that holds its value at every step.
std::vector<std::pair<std::string, std::string>> states_of(const Failure& failure) {
  std::vector<std::pair<std::string, std::string>> states;
  for (const State& state : failure.graph.states) {
    if (state.initial != failure.subject.layer->stream_state) states.emplace_back(state.initial, state.name);
  }
  return states;
}

void try_sorted_order(Failure& failure, const BatchLayout& layout) {
  const Layer& layer = *failure.subject.layer;
  // The kernel skips the sort, or applies it the wrong way round, or twice.
  const std::vector<Index> ranks = inverse_of(layout.batch_order);
  std::vector<Index> twice(ranks.size());
  for (std::size_t s = 0; s < ranks.size(); ++s) twice[s] = ranks[ranks[s]];
  const auto reorder = [&](Variant& variant, const TensorSpec& spec, const std::vector<Index>& order) {
    Tensors& tensors = spec.returned() ? variant.result : variant.subject.tensors;
    const bool possible = tensors.contains(spec.name) && !variant.subject.initial.contains(spec.name);
    if (possible) rearrange_rows(tensors.at(spec.name), order);
    if (spec.role == Role::input) variant.forget_gradient(spec.name);
    return possible;
  };
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.rows == Rows::batch && failure.failed(spec.name)) {
      failure.suppose({"input_order:" + spec.name,
                       spec.name + " is in the order of the input, not in batch order", spec.name},
                      [&](Variant& variant) {
                        for (auto& [name, tensor] : variant.result) {
                          if (layer.tensor(name).rows == Rows::batch && failure.failed(name))
                            rearrange_rows(tensor, layout.batch_rows);
                        }
                        return true;
                      });
    }
    // A result must be among those that failed, and an input must come before them.
    const bool can_explain =
        spec.returned() ? failure.failed(spec.name) : failure.failed_forward() == (spec.role == Role::input);
    if (spec.rows != Rows::sequence || !can_explain) continue;
    for (const std::vector<Index>* order :
         {&ranks, &layout.batch_order, static_cast<const std::vector<Index>*>(&twice)}) {
      for (const bool with_its_like : {false, true}) {
        failure.suppose(
            {(order == &twice ? "sorted_twice:" : "sorted_order:") + spec.name,
             failure.names.tensor(spec.name) +
                 (order == &twice
                      ? " goes through the sort twice, where the second time should undo the first"
                      : " is in sorted order, not in the caller's order of sequences"),
             spec.name},
            [&](Variant& variant) {
              for (const TensorSpec& other : layer.tensors) {
                if (with_its_like && &other != &spec && other.rows == Rows::sequence &&
                    other.role == spec.role)
                  reorder(variant, other, *order);
              }
              return reorder(variant, spec, *order);
            });
      }
    }
  }
}

void try_leaking_state(Failure& failure, const std::vector<Index>& offsets) {
  const Case& subject = failure.subject;
  const std::string words = "a sequence starts from the state in which the one before it ended";
  failure.suppose({"state_leaks", words}, [&](Variant& variant) {
    // All rows as one sequence.
    keep_only_rows(variant);
    std::erase_if(variant.subject.tensors, [&](const auto& entry) {
      return subject.layer->tensor(entry.first).role == Role::upstream;
    });
    variant.subject = fuzz::cut(variant.subject, {{0, {{0, offsets.back()}}}});
    return true;
  });
  const auto states = states_of(failure);
  for (unsigned leaking = 1; leaking < 1U << states.size(); ++leaking) {
    failure.suppose({"state_leaks", words}, [&](Variant& variant) {
      keep_only_rows(variant);
      for (std::size_t k = 0; k < states.size(); ++k) {
        const Tensor* rows = find(failure.result, states[k].second);
        if ((leaking >> k & 1) == 0) continue;
        if (rows == nullptr) return false;
        const Index width = rows->columns();
        Tensor& initial = variant.subject.tensors
                              .try_emplace(states[k].first, subject.dtype, Shape{failure.sizes['N'], width})
                              .first->second;
        for (Index at = width; at < initial.size(); ++at) {
          const Index s = at / width - 1;
          const Index last = subject.attributes.reverse ? offsets[s] : offsets[s + 1] - 1;
          initial.set(at, offsets[s] == offsets[s + 1] ? initial.get(at - width)
                                                       : rows->get(last * width + at % width));
        }
      }
      return true;
    });
  }
}

/// Each chunk as a sequence of its own, which starts from zeros or from the initial state.
void try_restarts(Failure& failure, Index longest) {
  // Then it is only the outputs that read another state.
  if (const std::string& last = failure.graph.states.front().final;
      failure.result.contains(last) && !failure.failed(last))
    return;
  for (Index chunk = 16; chunk < longest && chunk <= 256; chunk *= 2) {
    for (const bool from_zeros : {true, false}) {
      failure.suppose({"state_not_carried",
                       text("the state is not carried from one chunk to the next: it starts afresh every ",
                            chunk, " steps")},
                      [&](Variant& variant) {
                        keep_only_rows(variant);
                        std::vector<fuzz::Piece> chunks;
                        for (const fuzz::Piece& piece : fuzz::pieces_of(variant.subject)) {
                          for (Index first = 0, length = piece.ranges[0].count; first < length;
                               first += chunk)
                            chunks.push_back({piece.sequence, {{first, std::min(chunk, length - first)}}});
                        }
                        variant.subject = fuzz::cut(variant.subject, chunks);
                        Tensor* initial = variant.input(failure.graph.states.front().initial);
                        for (Index at = 0; from_zeros && initial != nullptr && at < initial->size(); ++at) {
                          if (chunks[at / initial->columns()].ranges[0].first > 0) initial->set(at, 0);
                        }
                        return true;
                      });
    }
  }
}

void try_reversed_batch(Failure& failure, const std::vector<Index>& offsets) {
  for (const bool flip_states : {true, false}) {
    failure.suppose({"reverse_whole_batch", "reverse flips the rows of the whole batch, but not the lengths"},
                    [&](Variant& variant) {
                      keep_only_rows(variant);
                      std::vector<Index> mirrored(offsets.rbegin(), offsets.rend());
                      for (Index& offset : mirrored) offset = offsets.back() - offset;
                      variant.subject.tensors["offsets"] = Tensor::of_indices(mirrored);
                      std::vector<Index> backwards(offsets.size() - 1);
                      std::iota(backwards.rbegin(), backwards.rend(), Index{0});
                      for (const auto& [name, rows] : states_of(failure)) {
                        if (flip_states && variant.input(name) != nullptr)
                          rearrange_rows(*variant.input(name), backwards);
                      }
                      return true;
                    });
  }
}

void try_reversed_padding(Failure& failure, const std::vector<Index>& offsets, Index longest) {
  const Case& subject = failure.subject;
  failure.suppose(
      {"reverse_padding", "reverse starts in the padding, not at each sequence's own last row"},
      [&](Variant& variant) {
        // Each sequence gets the zero rows that the kernel ran through. What it made of them is
        // not returned, so the plain loops supply those rows, and the contract must leave room
        // for the difference.
        keep_only_rows(variant);
        std::erase_if(variant.subject.tensors, [&](const auto& entry) {
          return subject.layer->tensor(entry.first).role == Role::upstream;
        });
        std::vector<Index> padded_offsets(offsets.size());
        std::vector<Index> padded_row;
        for (Index s = 0; s + 1 < std::ssize(offsets); ++s) {
          padded_offsets[s + 1] = (s + 1) * longest;
          for (Index i = 0; i < offsets[s + 1] - offsets[s]; ++i) padded_row.push_back(s * longest + i);
        }
        const auto place = [&](const Tensor& rows, Tensor padded) {
          for (Index at = 0; at < rows.size(); ++at)
            padded.set(padded_row[at / rows.columns()] * rows.columns() + at % rows.columns(), rows.get(at));
          return padded;
        };
        const Tensor& input = *subject.find("input");
        if (padded_offsets.back() > 16 * input.rows()) return false;
        variant.subject.tensors["input"] =
            place(input, Tensor(subject.dtype, {padded_offsets.back(), input.columns()}));
        variant.subject.tensors["offsets"] = Tensor::of_indices(padded_offsets);
        const Result plain = run_in_double(variant.subject);
        for (auto& [name, tensor] : variant.result) tensor = place(tensor, plain.at(name));
        for (double* unit : {&variant.contract.acc, &variant.contract.elem, &variant.contract.act})
          *unit *= 16;
        return true;
      });
}

void try_swapped_sides(Failure& failure) {
  failure.suppose({"sides_swapped", "right comes before left"}, [&](Variant& variant) {
    for (Tensors* tensors : {&variant.subject.tensors, &variant.subject.initial, &variant.result}) {
      Tensors swapped;
      for (auto& [name, tensor] : *tensors) {
        std::string other = name;
        if (const std::size_t at = name.find("left"); at != std::string::npos) other.replace(at, 4, "right");
        if (const std::size_t at = name.find("right"); at != std::string::npos) other.replace(at, 5, "left");
        swapped[other] = std::move(tensor);
      }
      *tensors = std::move(swapped);
    }
    return true;
  });
}

}  // namespace

void try_routing(Failure& failure) {
  const Case& subject = failure.subject;
  if (subject.find("left_offsets") != nullptr) try_swapped_sides(failure);
  if (!subject.layer->recurrent || subject.streaming()) return;
  const std::vector<Index> offsets = offsets_of(subject, subject.layer->ragged_input());
  const BatchLayout layout = sequence_to_batch(offsets, subject.attributes.reverse);
  try_sorted_order(failure, layout);
  if (failure.judgement.forward != Verdict::fail) return;
  try_leaking_state(failure, offsets);
  if (subject.layer->chunk_equations != nullptr) try_restarts(failure, layout.steps());
  if (!subject.attributes.reverse) return;
  try_reversed_batch(failure, offsets);
  try_reversed_padding(failure, offsets, layout.steps());
}

}  // namespace seqparity::diagnosis
