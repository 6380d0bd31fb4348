#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/sequence_to_batch.h"
#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "oracle/judge.h"

namespace seqparity::diagnosis {
namespace {

/// Which elements of the leading tensor lie outside their bound.
class Misses {
 public:
  explicit Misses(const Failure& failure)
      : spec(failure.subject.layer->tensor(failure.lead().name)),
        label(failure.names.tensor(spec.name)),
        got(failure.result.at(spec.name)),
        places(row_places(failure.subject, spec)),
        missed(got.size()) {
    balls = failure.lead_bounds().cells();
    for (Index at = 0; at < got.size(); ++at) missed[at] = error_over_bound(got.get(at), balls[at]) > 1;
  }

  bool row_missed(Index row) const {
    const auto start = missed.begin() + row * got.columns();
    return std::find(start, start + got.columns(), true) != start + got.columns();
  }

  const TensorSpec& spec;
  std::string label;  ///< What the kernel calls it.
  const Tensor& got;
  std::vector<RowPlace> places;
  std::vector<Ball> balls;
  std::vector<bool> missed;
};

/// Limits in code are powers of two, or one less.
bool is_a_limit(Index count) {
  const auto size = static_cast<std::uint64_t>(count);
  return count >= 8 && (std::has_single_bit(size) || std::has_single_bit(size + 1));
}

bool is_final_state(const TensorSpec& spec) {
  return spec.name.starts_with("final_") && spec.rows == Rows::sequence;
}

void try_empty_sequences(Failure& failure, const Misses& misses) {
  if (!failure.open("empty_sequences") || misses.spec.rows != Rows::sequence ||
      !failure.subject.layer->recurrent)
    return;
  const std::vector<Index> offsets = offsets_of(failure.subject, failure.subject.layer->ragged_input());
  // A state that is only rounded shows first where nothing else may round it.
  const Miss& worst = failure.lead().worst;
  if (misses.spec.wide && std::abs(worst.got - worst.expected) < 0x1p-7 * std::abs(worst.expected)) return;
  for (Index s = 0; s < misses.got.rows(); ++s) {
    if (misses.row_missed(s) && offsets[s] != offsets[s + 1]) return;
  }
  failure.accept(
      {"empty_sequences",
       misses.label + " is wrong only for empty sequences, whose final state is their initial state",
       misses.spec.name});
}

void try_left_zero(Failure& failure, const Misses& misses) {
  const Tensor* before = find(failure.subject.initial, misses.spec.name);
  for (Index at = 0; at < misses.got.size(); ++at) {
    if (misses.got.get(at) != (before != nullptr ? before->get(at) : 0)) return;
  }
  if (failure.open("zero:" + misses.spec.name))
    failure.accept({"zero:" + misses.spec.name, misses.label + " is left zero", misses.spec.name});
}

void try_last_columns(Failure& failure, const Misses& misses) {
  constexpr Index kFewestRows = 3;
  if (!failure.open("last_columns") || misses.got.rows() < kFewestRows) return;
  const Extent extent = misses.spec.shape.back().in(failure.sizes);
  const Index block = failure.sizes[extent.times != 0 ? extent.times : extent.symbol];
  for (const Index width : {block, misses.got.columns()}) {
    if (misses.got.columns() % width != 0) continue;
    std::vector<Index> counts(width);
    for (Index at = 0; at < misses.got.size(); ++at) counts[at % width] += misses.missed[at] ? 1 : 0;
    const auto first = std::find_if(counts.begin(), counts.end(), [](Index count) { return count > 0; });
    // A wrong gate is not a wrong tile.
    if (first == counts.begin() || (width != block && (first - counts.begin()) % block == 0)) continue;
    if (!std::all_of(first, counts.end(),
                     [&](Index count) { return 2 * count >= misses.got.rows() && count >= kFewestRows; }))
      continue;
    const Index wrong = counts.end() - first;
    return failure.accept(
        {"last_columns",
         text("wrong only in the last ", wrong == 1 ? "column" : text(wrong, " columns"), " of ", width)});
  }
}

void try_last_steps(Failure& failure, const Misses& misses) {
  if (!failure.open("last_steps") || misses.spec.role != Role::output || misses.spec.rows != Rows::ragged)
    return;
  const Index step = failure.lead().first->position.step;
  for (Index row = 0; row < misses.got.rows(); ++row) {
    if (misses.places[row].step == step && !misses.row_missed(row)) return;
  }
  if (step >= 15 && is_a_limit(step))
    failure.accept({"last_steps", text("right for ", step, " steps, and wrong from there on")});
}

void try_last_sequences(Failure& failure, const Misses& misses) {
  if (!failure.open("last_sequences") || misses.spec.rows == Rows::shared) return;
  std::vector<Index> order(sequence_count(failure.subject));
  std::iota(order.begin(), order.end(), Index{0});
  std::vector<bool> wrong(order.size());
  std::vector<bool> has_rows(order.size());
  for (Index row = 0; row < misses.got.rows(); ++row) {
    has_rows[misses.places[row].sequence] = true;
    if (misses.row_missed(row)) wrong[misses.places[row].sequence] = true;
  }
  for (const bool by_length : {false, true}) {
    if (by_length && !failure.subject.layer->recurrent) return;
    if (by_length) {
      const std::vector<Index> offsets = offsets_of(failure.subject, failure.subject.layer->ragged_input());
      order = sequence_to_batch(offsets).batch_order;
    }
    const auto first = std::find_if(order.begin(), order.end(), [&](Index s) { return wrong[s]; });
    const auto last_right =
        std::find_if(order.rbegin(), order.rend(), [&](Index s) { return has_rows[s] && !wrong[s]; }).base();
    if (last_right > first) continue;
    for (Index limit = last_right - order.begin(); limit <= first - order.begin(); ++limit) {
      if (!is_a_limit(limit)) continue;
      return failure.accept({"last_sequences", text("right for the ", by_length ? "longest " : "first ",
                                                    limit, " sequences, and wrong for the rest")});
    }
  }
}

/// Every miss has one size, where more was due, and nothing is larger.
void try_clipped(Failure& failure, const Misses& misses) {
  constexpr Index kFewestMisses = 2;
  const double limit = std::abs(failure.lead().first->got);
  if (!failure.open("clipped") || !(limit > 1) || failure.lead().outside < kFewestMisses) return;
  for (Index at = 0; at < misses.got.size(); ++at) {
    const double got = misses.got.get(at);
    const double due = misses.balls[at].mid;
    if (misses.missed[at] ? std::abs(got) != limit || !(due / got > 1) : std::abs(got) > limit) return;
  }
  failure.accept({"clipped", text(misses.label, " is clipped at ", limit), misses.spec.name});
}

/// A final state that is the row at the other end of its sequence.
void try_wrong_end(Failure& failure, const Misses& misses) {
  const std::string& name = misses.spec.name;
  if (!failure.open("final_from_first_step") || !is_final_state(misses.spec)) return;
  const Tensor* rows = find(failure.result, name == "final_cell" ? "cell" : "hidden");
  if (rows == nullptr) return;
  const std::vector<Index> offsets = offsets_of(failure.subject, failure.subject.layer->ragged_input());
  for (Index s = 0; s < misses.got.rows(); ++s) {
    if (offsets[s] == offsets[s + 1]) {
      if (misses.row_missed(s)) return;
      continue;
    }
    const Index first = failure.subject.attributes.reverse ? offsets[s + 1] - 1 : offsets[s];
    for (Index j = 0; j < rows->columns(); ++j) {
      if (misses.got.get(s * rows->columns() + j) != rows->get(first * rows->columns() + j)) return;
    }
  }
  failure.accept({"final_from_first_step",
                  misses.label + " is taken from the wrong end: it is the state after the first step", name});
}

void try_padded_end(Failure& failure, const Misses& misses) {
  if (!failure.open("final_from_padding") || !is_final_state(misses.spec) || failure.failed("hidden") ||
      failure.subject.layer->hides_state())
    return;
  const std::vector<Index> offsets = offsets_of(failure.subject, failure.subject.layer->ragged_input());
  const Index longest = sequence_to_batch(offsets).steps();
  Index shorter = 0;
  for (Index s = 0; s < misses.got.rows(); ++s) {
    const Index length = offsets[s + 1] - offsets[s];
    if (length > 0 && length < longest && !misses.row_missed(s)) return;
    // In some calls even the longest sequence is padded.
    if (length == longest && misses.row_missed(s) && !failure.confirming()) return;
    shorter += length > 0 && length < longest ? 1 : 0;
  }
  if (shorter < 2 && !failure.confirming()) return;
  failure.accept({"final_from_padding",
                  misses.label + " is wrong for every sequence but the longest: it is taken after "
                                 "the padding, not at each sequence's own end",
                  misses.spec.name});
}

void try_dropped_nan(Failure& failure) {
  if (failure.open("drops_nan") && std::isnan(failure.lead().first->expected)) {
    failure.accept({"drops_nan", "a NaN does not reach the results that depend on it"});
  }
}

void try_one_side_offsets(Failure& failure) {
  for (const auto& [name, tensor] : failure.subject.tensors) {
    if (failure.open("one_side_offsets") && tensor == failure.result.at(failure.lead().name)) {
      failure.accept({"one_side_offsets",
                      text(failure.lead().name, " is a copy of ", name, ", not the sum of both offsets")});
    }
  }
}

void try_overflow(Failure& failure, const Misses& misses) {
  // The exponential of this much overflows even float16.
  constexpr double kLarge = 11;
  bool not_finite = false;
  bool lawful_source = false;
  for (Index at = 0; at < misses.got.size(); ++at) {
    if (!std::isfinite(misses.got.get(at)))
      (misses.missed[at] && misses.balls[at].finite() ? not_finite : lawful_source) = true;
  }
  // A NaN that belongs in one place may only have spread to the others.
  if (!failure.open("overflow_to_nan") || !not_finite || lawful_source) return;
  double largest = 0;
  for (const auto& [name, tensor] : failure.subject.tensors) {
    if (tensor.dtype() == DType::int64) continue;
    for (const double value : tensor.values())
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  if (const Tensor* cell = find(failure.result, "cell")) {
    for (const double value : cell->values()) largest = std::fmax(largest, std::abs(value));
  }
  if (largest > kLarge)
    failure.accept(
        {"overflow_to_nan",
         "large arguments give NaN or infinity where the result is finite: an intermediate overflows"});
}

}  // namespace

void try_patterns(Failure& failure) {
  if (failure.confirming() && failure.confirming()->edit) return;
  if (failure.subject.layer->tensor(failure.lead().name).integer()) return try_one_side_offsets(failure);
  const Misses misses(failure);
  try_empty_sequences(failure, misses);
  try_left_zero(failure, misses);
  if (failure.subject.layer->is_network()) return;
  try_last_columns(failure, misses);
  try_last_steps(failure, misses);
  try_last_sequences(failure, misses);
  try_wrong_end(failure, misses);
  try_padded_end(failure, misses);
  try_clipped(failure, misses);
  try_dropped_nan(failure);
  try_overflow(failure, misses);
}

}  // namespace seqparity::diagnosis
