#pragma once

#include "optimized/gpu/queue.h"

// Products and sums over all rows of a batch. Without cuBLAS they follow docs/reproducibility.md. None uses
// atomics, and each does nothing if its result is absent.

namespace seqparity::gpu {

/// The depth, which may not be 0, is summed in chains of `chain`, and those are added in order. With `add`,
/// the finished product is added to the result.
template <class T>
void multiply(Queue& queue, const Product<T>& product, Index chain, bool add);

/// gradient = transpose(left) @ right over `rows` rows.
template <class T>
void sum_outer_products(Queue& queue, Index rows, Operand<T> left, Operand<T> right, Matrix<T> gradient,
                        bool accumulate);

/// gradient = the sum of `rows` rows of terms * factors, or of `terms` alone if `factors` has no data.
template <class T>
void sum_rows(Queue& queue, Index rows, Operand<T> terms, Operand<T> factors, Vector<T> gradient,
              bool accumulate);

/// Some columns of a vector that may be absent.
template <class T>
Vector<T> part_of(Vector<T> vector, Index first, Index size) {
  return vector ? Vector<T>(vector.data() + first, size) : Vector<T>();
}

/// The three blocks of grad_peephole, from the gate gradients and each row's cell before and after its step.
template <class T>
void sum_peephole(Queue& queue, Index rows, Operand<T> d_gates, const T* previous, const T* cells,
                  Vector<T> gradient, bool accumulate) {
  const Index width = gradient.size() / 3;
  for (Index block = 0; gradient && block < 3; ++block) {
    sum_rows<T>(queue, rows, d_gates.from_column((block + 1) * width), {block < 2 ? previous : cells, width},
                part_of(gradient, block * width, width), accumulate);
  }
}

}  // namespace seqparity::gpu
