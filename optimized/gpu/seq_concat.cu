#include "optimized/common/activation.h"
#include "optimized/gpu/layers.h"
#include "optimized/gpu/strands.cuh"
#include "optimized/gpu/sums.h"

namespace seqparity::gpu {
namespace {

/// The two offsets, on the device.
struct Boundaries {
  const Index *left, *right;
  Index sequences;

  SEQPARITY_DEVICE Index first_row(Index sequence) const { return left[sequence] + right[sequence]; }
};

/// For each output row, its row of `left`, or the complement of its row of `right`.
struct FindOrigins {
  Boundaries boundaries;
  Index* origins;

  SEQPARITY_DEVICE void operator()(Index row, Index /*column*/) const {
    Index s = 0;  // The last sequence that starts at or before the row.
    for (Index end = boundaries.sequences; end - s > 1;) {
      const Index middle = s + (end - s) / 2;
      if (boundaries.first_row(middle) <= row) {
        s = middle;
      } else {
        end = middle;
      }
    }
    const Index as_left = row - boundaries.right[s];
    origins[row] = as_left < boundaries.left[s + 1] ? as_left : ~(row - boundaries.left[s + 1]);
  }
};

template <class T>
struct Concatenation {
  Boundaries boundaries;
  const Index* origins;
  const T *left, *right, *bias;
  Index width;
  Activation activation;
  T* output;

  Concatenation(Queue& queue, const SeqConcat<T>& layer)
      : boundaries{queue.upload(layer.left_offsets), queue.upload(layer.right_offsets),
                   layer.left_offsets.size() - 1},
        left(layer.left.data()),
        right(layer.right.data()),
        bias(layer.bias.data()),
        width(layer.output.columns()),
        activation(layer.activation),
        output(layer.output.data()) {
    auto* found = queue.scratch<Index>(layer.output.rows());
    for_each(queue.stream(), layer.output.rows(), 1, FindOrigins{boundaries, found});
    origins = found;
  }

  __host__ SEQPARITY_DEVICE bool any_softmax() const {
    return activation == Activation::softmax || activation == Activation::sequence_softmax;
  }
  /// How many rows or sequences a softmax is taken over.
  Index spans(Index rows) const { return activation == Activation::softmax ? rows : boundaries.sequences; }

  struct Span {
    Index first, size;
  };
  SEQPARITY_DEVICE Span span(Index i, const Strand& strand) const {
    if (!strand.has_row) return {0, 0};
    if (activation == Activation::softmax) return {i * width, width};
    return {boundaries.first_row(i), boundaries.first_row(i + 1) - boundaries.first_row(i)};
  }

  SEQPARITY_DEVICE T argument(Index row, Index j) const {
    const Index origin = origins[row];
    const T x = origin >= 0 ? left[origin * width + j] : right[~origin * width + j];
    return bias != nullptr ? x + bias[j] : x;
  }
};

template <class T>
struct Activate {
  Concatenation<T> joined;

  SEQPARITY_DEVICE void operator()(Index row, Index j) const {
    joined.output[row * joined.width + j] = common::activate_any(joined.activation, joined.argument(row, j));
  }
};

/// In place.
template <class T>
struct Softmax {
  Concatenation<T> joined;

  SEQPARITY_DEVICE void operator()(Index i, const Strand& strand) const {
    const auto span = joined.span(i, strand);
    T* values = joined.output + span.first;
    T top = -T(INFINITY);
    for (Index j = strand.index; j < span.size; j += common::kStrands) top = common::at_least(top, values[j]);
    top = strand.combine(top, [](T a, T b) { return common::at_least(a, b); });
    T sum = 0;
    for (Index j = strand.index; j < span.size; j += common::kStrands) {
      values[j] = common::exponential(values[j] - top);
      sum += values[j];
    }
    sum = strand.total(sum);
    for (Index j = strand.index; j < span.size; j += common::kStrands) values[j] /= sum;
  }
};

/// For each row, the mean of the upstream gradient under the softmax that the row is part of.
template <class T>
struct SoftmaxMeans {
  Concatenation<T> joined;
  const T* upstream;
  T* means;

  SEQPARITY_DEVICE void operator()(Index i, const Strand& strand) const {
    const auto span = joined.span(i, strand);
    const T mean = strand.dot<T>(joined.output + span.first, upstream + span.first, span.size);
    for (Index row = strand.index; row < span.size / joined.width; row += common::kStrands) {
      means[span.first / joined.width + row] = mean;
    }
  }
};

template <class T>
struct ActivateBackward {
  Concatenation<T> joined;
  const T *upstream, *means;
  T *d_left, *d_right;
  bool accumulate;
  T* d_rows;  ///< For grad_bias; optional.

  SEQPARITY_DEVICE void operator()(Index row, Index j) const {
    const Index i = row * joined.width + j;
    const Activation activation = joined.activation;
    T d = upstream[i];
    if (joined.any_softmax()) {
      d = joined.output[i] * (d - means[row]);
    } else if (activation != Activation::identity) {
      const T source = common::slope_reads_argument(activation) ? joined.argument(row, j) : joined.output[i];
      d = d * common::slope_any(activation, source);
    }
    const Index origin = joined.origins[row];
    put(origin >= 0 ? d_left : d_right, (origin >= 0 ? origin : ~origin) * joined.width + j, d, accumulate);
    put(d_rows, i, d);
  }
};

template <class T>
void seq_concat_forward(Queue& queue, const SeqConcat<T>& layer, Saved* /*saved*/) {
  const Index rows = layer.output.rows();
  const Concatenation<T> joined(queue, layer);
  for_each(queue.stream(), rows, joined.width, Activate<T>{joined});
  if (joined.any_softmax()) for_each_strand(queue.stream(), joined.spans(rows), Softmax<T>{joined});
  for (Index s = 0; s < layer.output_offsets.size(); ++s) {
    layer.output_offsets[s] = layer.left_offsets[s] + layer.right_offsets[s];
  }
}

template <class T>
void seq_concat_backward(Queue& queue, const SeqConcat<T>& layer, const Saved& /*saved*/,
                         const SeqConcatGradients<T>& grad) {
  if (!grad.output) return queue.zero_gradients(grad.accumulate, grad.left, grad.right, grad.bias);
  const Index rows = layer.output.rows();
  const Concatenation<T> joined(queue, layer);
  T* means = nullptr;
  if (joined.any_softmax()) {
    means = queue.scratch<T>(rows);
    for_each_strand(queue.stream(), joined.spans(rows), SoftmaxMeans<T>{joined, grad.output.data(), means});
  }
  T* d_rows = grad.bias ? queue.scratch<T>(layer.output.size()) : nullptr;
  for_each(queue.stream(), rows, joined.width,
           ActivateBackward<T>{joined, grad.output.data(), means, grad.left.data(), grad.right.data(),
                               grad.accumulate, d_rows});
  sum_rows<T>(queue, rows, {d_rows, joined.width}, {}, grad.bias, grad.accumulate);
}

}  // namespace

template <class T>
Enqueue<SeqConcat<T>> enqueue_seq_concat() {
  return {seq_concat_forward<T>, seq_concat_backward<T>};
}

template Enqueue<SeqConcat<float>> enqueue_seq_concat();
template Enqueue<SeqConcat<double>> enqueue_seq_concat();

}  // namespace seqparity::gpu
