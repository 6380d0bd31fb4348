#include "optimized/cpu/layers.h"
#include "optimized/cpu/row_chunks.h"

namespace seqparity::optimized {
namespace {

template <class T>
class Concatenation {
 public:
  Concatenation(const SeqConcat<T>& layer, const Options& options)
      : layer_(layer),
        threads_(threads_worth(kElementCost * static_cast<double>(layer.output.size()), options.threads)) {}

  int threads() const { return threads_; }
  Index sequences() const { return layer_.left_offsets.size() - 1; }
  Index first_row(Index sequence) const {
    return layer_.left_offsets[sequence] + layer_.right_offsets[sequence];
  }

  /// Calls body(run, sequence, is_left, input row) for the runs that make up some rows of the output.
  template <class Body>
  void for_runs(Range rows, const Body& body) const {
    for (Index s = sequence_at(rows.begin), row = rows.begin; row < rows.end; ++s) {
      const Index boundary = layer_.left_offsets[s + 1] + layer_.right_offsets[s];
      for (const bool left : {true, false}) {
        const Index end = std::min(rows.end, left ? boundary : first_row(s + 1));
        if (row >= end) continue;
        const Index source = row - (left ? layer_.right_offsets[s] : layer_.left_offsets[s + 1]);
        body(ConcatRun<T>{&layer_, (left ? layer_.left : layer_.right).row(source), row, end - row}, s, left,
             source);
        row = end;
      }
    }
  }

  /// Calls body(sequence, first row, rows) for every output sequence, on the threads.
  template <class Body>
  void for_sequences(const Body& body) const {
    run_on_threads(threads_, [&](int thread) {
      const Range own = share_of(sequences(), 1, thread, threads_);
      for (Index s = own.begin; s < own.end; ++s) body(s, first_row(s), first_row(s + 1) - first_row(s));
    });
  }

 private:
  /// The last sequence that starts at or before an output row.
  Index sequence_at(Index row) const {
    Range candidates = {0, sequences()};
    while (candidates.size() > 1) {
      const Index middle = candidates.begin + candidates.size() / 2;
      (first_row(middle) <= row ? candidates.begin : candidates.end) = middle;
    }
    return candidates.begin;
  }

  const SeqConcat<T>& layer_;
  int threads_;
};

template <class T>
void seq_concat_forward(const SeqConcat<T>& layer, Saved* /*saved*/, const Options& options) {
  const Routines<T>& simd = routines<T>();
  const Concatenation<T> joined(layer, options);
  for (Index s = 0; s < layer.output_offsets.size(); ++s) layer.output_offsets[s] = joined.first_row(s);
  run_on_threads(joined.threads(), [&](int thread) {
    joined.for_runs(share_of(layer.output.rows(), 1, thread, joined.threads()),
                    [&](const ConcatRun<T>& run, Index, bool, Index) { simd.concat(run); });
  });
  if (layer.activation != Activation::sequence_softmax) return;
  joined.for_sequences([&](Index, Index first, Index rows) { simd.softmax(layer.output.row(first), rows); });
}

template <class T>
void seq_concat_backward(const SeqConcat<T>& layer, const Saved& /*saved*/, const SeqConcatGradients<T>& grad,
                         const Options& options) {
  start_sums(grad.accumulate, grad.bias);
  if (!grad.output) return start_sums(grad.accumulate, grad.left, grad.right);
  const Routines<T>& simd = routines<T>();
  const Concatenation<T> joined(layer, options);
  Workspace workspace;
  T* means = nullptr;
  if (layer.activation == Activation::sequence_softmax) {
    means = workspace.take<T>(joined.sequences());
    joined.for_sequences([&](Index s, Index first, Index rows) {
      means[s] = simd.dot(layer.output.row(first), grad.output.row(first), rows);
    });
  }
  sum_by_chunks(layer.output.rows(), grad.bias, workspace, joined.threads(), [&](Range rows, T* bias_sums) {
    joined.for_runs(rows, [&](const ConcatRun<T>& run, Index s, bool left, Index source) {
      T* gradient = (left ? grad.left : grad.right).row(source);
      if (gradient == nullptr && bias_sums == nullptr) return;
      simd.concat_backward(run, {grad.output.row(run.output_row), means ? means[s] : T(0), gradient,
                                 grad.accumulate, bias_sums});
    });
  });
}

}  // namespace

template <class T>
Kernel<SeqConcat<T>> seq_concat_kernel() {
  return {seq_concat_forward<T>, seq_concat_backward<T>};
}

template Kernel<SeqConcat<float>> seq_concat_kernel();
template Kernel<SeqConcat<double>> seq_concat_kernel();

}  // namespace seqparity::optimized
