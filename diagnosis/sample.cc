#include <algorithm>

#include "diagnosis/failure.h"
#include "fuzz/cut.h"
#include "oracle/end_to_end.h"

namespace seqparity::diagnosis {
namespace {

/// The rows of a sequence from step `first` up to step `end`.
fuzz::Piece steps_of(const Case& subject, fuzz::Piece sequence, Index first, Index end) {
  fuzz::RowRange& range = sequence.ranges[0];
  range = {subject.attributes.reverse ? range.count - end : first, end - first};
  return sequence;
}

/// Gives a sample the states in which its sequence is before step `first`: the kernel's own where it shows
/// them.
void start_at(Index first, const Variant& whole, const fuzz::Piece& sequence, const Graph& graph,
              Sample& sample) {
  const Case& subject = whole.subject;
  Result computed;
  for (const State& state : graph.states) {
    const Tensor* rows = find(whole.result, state.name);
    if (rows == nullptr && computed.empty()) {
      Case head = fuzz::cut(subject, {steps_of(subject, sequence, 0, first)});
      drop_backward(head);
      head.wanted.clear();
      head.inference = true;
      computed = run_in_double(head);
    }
    const Tensor start = rows == nullptr ? computed.at(state.final)
                                         : fuzz::cut(subject, subject.layer->tensor(state.name), *rows,
                                                     {steps_of(subject, sequence, first - 1, first)});
    sample.subject.tensors[state.initial] =
        start.converted(type_of(subject.layer->tensor(state.initial), subject.dtype));
    sample.forget_gradient(state.initial);
  }
  sample.approximate = true;
}

}  // namespace

std::optional<Sample> sample_of(const Variant& whole, const Judgement& judgement) {
  const Case& subject = whole.subject;
  const Layer& layer = *subject.layer;
  const std::vector<fuzz::Piece> pieces = fuzz::pieces_of(subject);
  if (subject.streaming() || pieces.empty()) return std::nullopt;
  const TensorJudgement& lead = *judgement.first_failure();
  const Position miss = lead.first->position;
  const bool forward = lead.direction == Direction::forward;
  const auto has_rows = [](const fuzz::Piece& piece) {
    return piece.ranges.empty() || piece.ranges[0].count > 0;
  };
  const auto with_rows = std::find_if(pieces.begin(), pieces.end(), has_rows);
  const fuzz::Piece& sequence = miss.sequence >= 0 ? pieces[std::min(miss.sequence, std::ssize(pieces) - 1)]
                                : with_rows != pieces.end() ? *with_rows
                                                            : pieces.front();

  // Forward needs the steps around the miss, and backward all from there to the end.
  const Index length = layer.recurrent ? sequence.ranges[0].count : 0;
  const bool at_start = !forward && layer.tensor(lead.name).rows == Rows::sequence;
  const Index step = at_start ? 0 : miss.step < 0 ? length - 1 : std::min(miss.step, length - 1);
  // A network's inner states do not show, and with two directions each step depends on all.
  const Index first = layer.is_network() ? 0 : std::max<Index>(step - (forward ? 1 : 2), 0);
  const Index end = forward && layer.sides() == 1 ? std::min(step + 2, length) : length;
  const std::vector<fuzz::Piece> part = {layer.recurrent ? steps_of(subject, sequence, first, end)
                                                         : sequence};

  Sample sample{{fuzz::cut(subject, part), {}, whole.contract}};
  sample.subject.wanted.clear();
  for (const auto& [name, tensor] : whole.result) {
    const TensorSpec& spec = layer.tensor(name);
    const bool has_it = spec.rows == Rows::ragged || (spec.rows == Rows::sequence && end == length);
    if (has_it && (!forward || spec.role == Role::output))
      sample.result[name] = fuzz::cut(subject, spec, tensor, part);
  }
  std::erase_if(sample.subject.initial,
                [&](const auto& entry) { return !sample.result.contains(entry.first); });
  if (first > 0)
    start_at(first, whole, sequence, forward_graph(layer, subject.attributes, validate(subject)), sample);
  return sample;
}

}  // namespace seqparity::diagnosis
