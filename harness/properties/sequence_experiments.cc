#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.h"
#include "harness/properties/experiments.h"
#include "harness/worker/task.h"
#include "layers/graph.h"
#include "layers/network.h"

namespace seqparity::experiments {
namespace {

using fuzz::Piece;
using Pieces = std::vector<Piece>;

const Cause& crosses() {
  static const Cause cause{"crosses_sequences", "one sequence's values reach another's results"};
  return cause;
}

/// One sequence, and all the others.
std::pair<Pieces, Pieces> single_out(CheckedCase& checked) {
  Pieces others = fuzz::pieces_of(checked.subject);
  const auto chosen = others.begin() + checked.random.below(std::ssize(others));
  const Pieces one = {*chosen};
  others.erase(chosen);
  return {one, others};
}

bool belongs_to_sequences(const TensorSpec& spec) {
  return spec.rows == Rows::ragged || spec.rows == Rows::sequence;
}

/// Requires that these sequences of a changed case come out as they did in the subject.
bool require_unaffected(CheckedCase& checked, const std::string& property, const Pieces& pieces,
                        const Result& changed, const std::string& when) {
  const Result before = part_of(checked.subject, checked.result, pieces);
  const Result after = part_of(checked.subject, changed, pieces);
  checked.held(property);
  if (before != after &&
      !checked.require_bound(property, fuzz::cut(checked.subject, pieces), after, when, crosses()))
    return false;
  checked.compare_bits(Claim::batch, before, after, when, crosses());
  return true;
}

void nan_in(CheckedCase& checked, const TensorSpec& spec) {
  const Case& subject = checked.subject;
  const bool alone = sequence_count(subject) < 2;
  const Index at = checked.random.below(subject.find(spec.name)->size());
  Case changed = subject;
  Tensor& tensor = changed.tensors.at(spec.name);
  tensor.set(at, std::numeric_limits<double>::quiet_NaN());
  const Result result = checked.run(changed);
  const std::string when =
      text("with a NaN in ", checked.names.tensor(spec.name), " at row ", at / tensor.columns());

  Pieces others = fuzz::pieces_of(subject);
  if (!alone) {
    others.erase(others.begin() + row_places(subject, spec)[at / tensor.columns()].sequence);
    if (!require_unaffected(checked, "nan_propagation", others, result, when + ", in the other sequences"))
      return;
  }
  const Cause dropped{"drops_nan", "a NaN does not reach exactly the results that depend on it"};
  if (spec.role == Role::input) {
    // The bound of a hidden state says nothing of a sequence with a NaN.
    const bool is_lost =
        subject.layer->hides_state() && spec.rows == Rows::ragged &&
        std::all_of(result.begin(), result.end(), [](const auto& entry) { return is_finite(entry.second); });
    if (is_lost)
      checked.broken({.property = "nan_propagation",
                      .direction = Direction::forward,
                      .message = when + ": no result is NaN",
                      .explanation = dropped.explanation,
                      .diagnosis = dropped.diagnosis});
    checked.require_bound("nan_propagation", changed, result, when, dropped);
    return;
  }

  // Backward may drop a NaN at a kink, and has nowhere to put one when no step was run.
  if (subject.attributes.clip) return;
  for (const AttributeSpec& attribute : subject.layer->attributes) {
    const std::vector<std::string> flat_pieces = {"relu", "brelu", "abs", "thresholded_relu", "hard_sigmoid"};
    if (contains(flat_pieces, attribute.value_in(subject.attributes))) return;
  }
  bool reached = spec.rows == Rows::sequence && subject.layer->recurrent;
  for (const TensorSpec& gradient : subject.layer->tensors) {
    if (gradient.role != Role::gradient || gradient.content != Content::data) continue;
    const Tensor* returned = find(result, gradient.name);
    if (returned == nullptr) return;
    for (const double value : returned->values()) reached = reached || std::isnan(value);
  }
  if (reached) return;
  checked.broken({.property = "nan_propagation",
                  .direction = Direction::backward,
                  .message = when + ": no input gradient is NaN",
                  .explanation = dropped.explanation,
                  .diagnosis = dropped.diagnosis});
}

}  // namespace

void isolation(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (sequence_count(subject) < 2) return;
  const auto [kept, others] = single_out(checked);
  // Large values make even a faint leak show.
  const bool shares_ranges = checked.judging.contract.levels > 0;
  const double loud = shares_ranges ? 1 : 1000;
  Case changed = subject;
  for (auto& [name, tensor] : changed.tensors) {
    const TensorSpec& spec = subject.layer->tensor(name);
    // Loud keys, decays or rates would make the state overflow.
    if (!belongs_to_sequences(spec) ||
        (spec.role == Role::input && spec.content != Content::data && spec.content != Content::state))
      continue;
    for (const Index row : fuzz::rows_of(subject, spec, others)) {
      for (Index j = 0; j < tensor.columns(); ++j)
        tensor.set(row * tensor.columns() + j, checked.random.uniform(-loud, loud));
    }
  }
  const std::string when = text("with other values in every sequence but ", kept[0].sequence);
  shares_ranges ? checked.require_bound("isolation", changed, checked.run(changed), when, crosses())
                : require_unaffected(checked, "isolation", kept, checked.run(changed), when);
}

void nan_propagation(CheckedCase& checked) {
  if (checked.limits().finite_inputs || checked.judging.contract.levels > 0) return;
  for (const auto& [name, tensor] : checked.subject.tensors) {
    const TensorSpec& spec = checked.subject.layer->tensor(name);
    const bool used = spec.role == Role::input || checked.subject.wants_backward();
    if (belongs_to_sequences(spec) && used && tensor.size() > 0 && !checked.outcome.failed())
      nan_in(checked, spec);
  }
}

void any_batch(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (subject.streaming() || sequence_count(subject) < 1) return;
  const Cause cause{"depends_on_batch", "a sequence's bits depend on the batch around it"};
  const auto compare = [&](const Pieces& pieces, const Case& related, const std::string& when) {
    if (checked.backend.reason_to_skip(related)) return;
    const Result result = checked.run(related);
    if (checked.require_bound("other_ways_to_call", related, result, when, {}))
      checked.compare_bits(Claim::batch, part_of(subject, checked.result, pieces), result, when, cause);
  };
  for (int i = 0; i < 2; ++i) {
    const Pieces alone = single_out(checked).first;
    compare(alone, fuzz::cut(subject, alone), text("when sequence ", alone[0].sequence, " runs alone"));
  }
  Pieces mixed = fuzz::pieces_of(subject);
  const Limits& limits = checked.limits();
  if (std::ssize(mixed) != limits.max_sequences) mixed.push_back(checked.random.pick(mixed));
  checked.random.shuffle(mixed);
  if (!limits.unsorted_lengths) {
    // Equal lengths come out the other way round than in the subject.
    std::sort(mixed.begin(), mixed.end(), [](const Piece& a, const Piece& b) {
      return std::pair(a.ranges[0].count, a.sequence) > std::pair(b.ranges[0].count, b.sequence);
    });
  }
  compare(mixed, fuzz::cut(subject, mixed), "in a batch of another order");
  if (subject.layer->find_attribute("schedule") == nullptr) return;
  Case rescheduled = subject;
  rescheduled.attributes.choose("schedule", 1 - subject.attributes.choice("schedule"));
  drop_backward(rescheduled);
  compare(fuzz::pieces_of(subject), rescheduled, "on the other schedule");
}

namespace {

/// With `decodes`, the second call has one step of each sequence.
void cut_into_chunks(CheckedCase& checked, bool decodes) {
  const Layer& layer = *checked.subject.layer;
  Case whole = checked.subject;
  whole.wanted.clear();
  whole.initial.clear();
  whole.accumulate = false;
  std::erase_if(whole.tensors,
                [&](const auto& entry) { return layer.tensor(entry.first).role == Role::upstream; });
  if (!layer.stream_state.empty() && !whole.streaming()) {
    whole.attributes.reverse = false;
    whole.tensors[layer.stream_state] = Tensor(whole.dtype, {validate(whole)['D']});
  }
  const std::vector<std::string>& withheld = checked.backend.support_for(layer, whole.dtype)->withheld;
  for (const std::string& name : whole.wanted_names()) {
    if (!contains(withheld, without_part(name))) whole.wanted.push_back(name);
  }
  if (!layer.recurrent || layer.sides() == 2 || checked.backend.reason_to_skip(whole)) return;

  // A stream is cut once, between two of its sequences; otherwise each sequence is cut somewhere.
  Pieces first = fuzz::pieces_of(whole);
  Pieces second = first;
  const Index stream_cut = checked.random.between(0, std::ssize(first));
  // Cutting every sequence after its first row keeps lengths equal or sorted, and few of them empty.
  const Limits& limits = checked.limits();
  const bool anywhere = limits.empty_sequences && limits.unequal_lengths && limits.unsorted_lengths;
  for (Index s = 0; s < std::ssize(first); ++s) {
    const Index length = first[s].ranges[0].count;
    const Index head = whole.streaming() ? (s < stream_cut ? length : 0)
                       : decodes         ? std::max<Index>(length - 1, 0)
                       : anywhere        ? checked.random.between(0, length)
                                         : std::min<Index>(length, 1);
    first[s].ranges[0] = {0, head};
    second[s].ranges[0] = {head, length - head};
  }
  if (whole.attributes.reverse) std::swap(first, second);

  const Case start = fuzz::cut(whole, first);
  Case rest = fuzz::cut(whole, second);
  if (checked.backend.reason_to_skip(start)) return;
  const Result so_far = checked.run(start);
  for (const State& state : forward_graph(layer, whole.attributes, validate(whole)).states) {
    for (const Part& part : layer.parts) {
      if (!so_far.contains(state.final + part.suffix)) return;
      rest.tensors[state.initial + part.suffix] = so_far.at(state.final + part.suffix);
    }
  }
  if (checked.backend.reason_to_skip(rest)) return;
  const std::string when = "when the state is carried over from an earlier call";
  const Result continued = checked.run(rest);
  if (!checked.require_bound("other_ways_to_call", start, so_far, "on the first rows alone", {}) ||
      !checked.require_bound("other_ways_to_call", rest, continued, when, {}))
    return;
  checked.compare_bits(Claim::chunks, part_of(whole, checked.run(whole), second), continued, when,
                       {"depends_on_chunks", "the bits depend on where a sequence is cut into calls"});
}

}  // namespace

void chunks(CheckedCase& checked) {
  // A cut at either end shows nothing, which is likely in a short sequence.
  constexpr int kCuts = 4;
  for (int i = 0; i < kCuts && !checked.outcome.failed(); ++i) cut_into_chunks(checked, false);
  if (!checked.outcome.failed()) cut_into_chunks(checked, true);
}

}  // namespace seqparity::experiments
