#pragma once

#include <limits>

#include "optimized/common/elementary.h"
#include "optimized/common/order.h"
#include "optimized/cpu/simd/pack.h"

// Operations on one contiguous row.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

template <class T>
void put(const T* from, Index size, T* to, bool add) {
  for_columns<T>({0, size}, [=](auto at) SEQPARITY_INLINED { at.put(to, at.get(from), add); });
}

template <class T>
void add_products(const T* a, const T* b, Index size, T* to) {
  for_columns<T>({0, size},
                 [=](auto at) SEQPARITY_INLINED { at.set(to, mul_add(at.get(a), at.get(b), at.get(to))); });
}

/// A sum in strands. `add(at, sums)` adds the terms of some columns; past the end, those are zeros.
template <class T, class Add>
SEQPARITY_FORMULA T sum_in_strands(Index size, const Add& add) {
  constexpr Index kPacks = common::kStrands / kLanes<T>;
  Pack<T> sums[kPacks];
  for (Pack<T>& sum : sums) sum = Pack<T>(0);
  Index j = 0;
  for (; j + common::kStrands <= size; j += common::kStrands) {
    for (Index i = 0; i < kPacks; ++i) sums[i] = add(Columns<T, true>{j + i * kLanes<T>, kLanes<T>}, sums[i]);
  }
  T strands[common::kStrands];
  for (Index i = 0; i < kPacks; ++i) {
    const Index first = std::min(j + i * kLanes<T>, size);
    if (j < size) sums[i] = add(Columns<T, false>{first, std::min(size - first, kLanes<T>)}, sums[i]);
    store(sums[i], strands + i * kLanes<T>);
  }
  return common::fold_strands(strands);
}

template <class T>
T dot(const T* a, const T* b, Index size) {
  return sum_in_strands<T>(
      size, [=](auto at, Pack<T> sums) SEQPARITY_INLINED { return mul_add(at.get(a), at.get(b), sums); });
}

/// Ignores NaN.
template <class T>
T largest(const T* values, Index size) {
  T top = -std::numeric_limits<T>::infinity();
  Pack<T> tops(top);
  Index j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>) tops = at_least(tops, load(values + j));
  T lanes[kLanes<T>];
  store(tops, lanes);
  for (const T lane : lanes) top = common::at_least(top, lane);
  for (; j < size; ++j) top = common::at_least(top, values[j]);
  return top;
}

template <class T>
void softmax(T* values, Index size) {
  const Pack<T> top(largest(values, size));
  for_columns<T>({0, size}, [&](auto at) SEQPARITY_INLINED {
    at.set(values, common::exponential(at.get(values) - top));
  });
  const Pack<T> total(sum_in_strands<T>(
      size, [=](auto at, Pack<T> sums) SEQPARITY_INLINED { return sums + at.get(values); }));
  for_columns<T>({0, size}, [&](auto at) SEQPARITY_INLINED { at.set(values, at.get(values) / total); });
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
