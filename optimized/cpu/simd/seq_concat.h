#pragma once

#include "optimized/common/activation.h"
#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/simd/row.h"
#include "optimized/cpu/simd/writer.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// How much of a run is done at a time. Where columns do not matter it is one long row, which suits narrow
/// layers.
template <class T>
Index piece_size(const ConcatRun<T>& run, bool columns_matter) {
  return columns_matter || run.layer->activation == Activation::softmax ? run.layer->output.columns()
                                                                        : 16 * kLine<T>;
}

template <class T>
void concat(const ConcatRun<T>& run) {
  const Activation activation = run.layer->activation;
  const T* bias = run.layer->bias.data();
  const Index size = run.rows * run.layer->output.columns();
  const Index piece = piece_size(run, bias != nullptr);
  Writer<T> writer(run.layer->output.row(run.output_row), size, piece, run.layer->output.size());
  for (Index first = 0; first < size; first += piece) {
    const Index length = std::min(piece, size - first);
    const T* x = run.input + first;
    T* y = writer.next();
    for_columns<T>({0, length}, [&](auto at) SEQPARITY_INLINED {
      at.set(y, common::activate_any(activation, bias ? at.scan(x) + at.get(bias) : at.scan(x)));
    });
    if (activation == Activation::softmax) softmax(y, length);
    writer.advance(length);
  }
}

template <class T>
void concat_backward(const ConcatRun<T>& run, const ConcatRunBackward<T>& backward) {
  const Activation activation = run.layer->activation;
  const bool any_softmax = activation == Activation::softmax || activation == Activation::sequence_softmax;
  const bool from_argument = common::slope_reads_argument(activation);
  const T* bias = from_argument ? run.layer->bias.data() : nullptr;
  const T* source = from_argument ? run.input : run.layer->output.row(run.output_row);
  T* bias_sums = backward.bias_sums;
  const bool accumulate = backward.accumulate;
  const Index size = run.rows * run.layer->output.columns();
  const Index piece = piece_size(run, bias != nullptr || bias_sums != nullptr);
  Writer<T> writer(backward.gradient, size, piece, accumulate ? 0 : run.layer->output.size());
  for (Index first = 0; first < size; first += piece) {
    const Index length = std::min(piece, size - first);
    const T* v = source + first;
    const T* dy = backward.upstream + first;
    T* dx = writer.next();
    const Pack<T> mean(activation == Activation::softmax ? dot(v, dy, length) : backward.sequence_mean);
    for_columns<T>({0, length}, [&](auto at) SEQPARITY_INLINED {
      Pack<T> d = at.scan(dy);
      if (any_softmax) {
        d = at.scan(v) * (d - mean);
      } else if (activation != Activation::identity) {
        d = d * common::slope_any(activation, bias ? at.scan(v) + at.get(bias) : at.scan(v));
      }
      if (dx) at.put(dx, d, accumulate);
      if (bias_sums) at.put(bias_sums, d, true);
    });
    writer.advance(length);
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
