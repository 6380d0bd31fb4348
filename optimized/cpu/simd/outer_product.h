#pragma once

#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/simd/row.h"
#include "optimized/cpu/simd/writer.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

template <class T>
void outer_product(const OuterProduct<T>& layer, Range rows) {
  const Index width = layer.right.columns();
  Writer<T> writer(layer.output.row(rows.begin), rows.size() * layer.output.columns(), width,
                   layer.output.size());
  for (Index b = rows.begin; b < rows.end; ++b) {
    const T* right = layer.right.row(b);
    for (Index i = 0; i < layer.left.columns(); ++i, writer.advance(width)) {
      T* out = writer.next();
      const Pack<T> left(layer.left(b, i));
      for_columns<T>({0, width}, [&](auto at) SEQPARITY_INLINED { at.set(out, left * at.get(right)); });
    }
  }
}

template <class T>
void outer_product_backward(const OuterProduct<T>& layer, const OuterProductGradients<T>& grad, Range rows,
                            T* scratch) {
  const Index width = layer.right.columns();
  for (Index b = rows.begin; b < rows.end; ++b) {
    std::fill_n(scratch, width, T(0));
    const T* upstream = grad.output.row(b);
    for (Index i = 0; i < layer.left.columns(); ++i, upstream += width) {
      if (grad.left) {
        const T sum = dot(upstream, layer.right.row(b), width);
        grad.left(b, i) = grad.accumulate ? grad.left(b, i) + sum : sum;
      }
      if (!grad.right) continue;
      const Pack<T> left(layer.left(b, i));
      for_columns<T>({0, width}, [&](auto at) SEQPARITY_INLINED {
        at.set(scratch, mul_add(left, at.scan(upstream), at.get(scratch)));
      });
    }
    if (grad.right) put(scratch, width, grad.right.row(b), grad.accumulate);
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
