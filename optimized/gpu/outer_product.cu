#include "optimized/gpu/layers.h"
#include "optimized/gpu/strands.cuh"

namespace seqparity::gpu {
namespace {

template <class T>
struct Factors {
  const T *left, *right;
  Index left_width, right_width;

  explicit Factors(const OuterProduct<T>& layer)
      : left(layer.left.data()),
        right(layer.right.data()),
        left_width(layer.left.columns()),
        right_width(layer.right.columns()) {}

  /// The row of `right` that goes with element `i` of `left`.
  SEQPARITY_DEVICE const T* right_of(Index i) const { return right + i / left_width * right_width; }
};

template <class T>
struct Multiply {
  Factors<T> of;
  T* output;

  SEQPARITY_DEVICE void operator()(Index i, Index j) const {
    output[i * of.right_width + j] = of.left[i] * of.right_of(i)[j];
  }
};

template <class T>
struct FactorGradient {
  Factors<T> of;
  const T* upstream;
  T* gradient;
  bool accumulate;
};

template <class T>
struct LeftGradient : FactorGradient<T> {
  SEQPARITY_DEVICE void operator()(Index i, const Strand& strand) const {
    const Index width = this->of.right_width;
    const T sum = strand.dot(this->upstream + i * width, this->of.right_of(i), strand.has_row ? width : 0);
    if (strand.has_row && strand.index == 0) put(this->gradient, i, sum, this->accumulate);
  }
};

template <class T>
struct RightGradient : FactorGradient<T> {
  SEQPARITY_DEVICE void operator()(Index row, Index j) const {
    const Factors<T>& factors = this->of;
    T sum = 0;
    for (Index i = row * factors.left_width; i < (row + 1) * factors.left_width; ++i) {
      sum = common::mul_add(factors.left[i], this->upstream[i * factors.right_width + j], sum);
    }
    put(this->gradient, row * factors.right_width + j, sum, this->accumulate);
  }
};

template <class T>
void outer_product_forward(Queue& queue, const OuterProduct<T>& layer, Saved* /*saved*/) {
  for_each(queue.stream(), layer.left.size(), layer.right.columns(),
           Multiply<T>{Factors<T>(layer), layer.output.data()});
}

template <class T>
void outer_product_backward(Queue& queue, const OuterProduct<T>& layer, const Saved& /*saved*/,
                            const OuterProductGradients<T>& grad) {
  if (!grad.output) return queue.zero_gradients(grad.accumulate, grad.left, grad.right);
  const auto into = [&](Matrix<T> gradient) {
    return FactorGradient<T>{Factors<T>(layer), grad.output.data(), gradient.data(), grad.accumulate};
  };
  for_each_strand(queue.stream(), grad.left.size(), LeftGradient<T>{into(grad.left)});
  for_each(queue.stream(), grad.right.rows(), grad.right.columns(), RightGradient<T>{into(grad.right)});
}

}  // namespace

template <class T>
Enqueue<OuterProduct<T>> enqueue_outer_product() {
  return {outer_product_forward<T>, outer_product_backward<T>};
}

template Enqueue<OuterProduct<float>> enqueue_outer_product();
template Enqueue<OuterProduct<double>> enqueue_outer_product();

}  // namespace seqparity::gpu
