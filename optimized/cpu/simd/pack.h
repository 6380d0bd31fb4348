#pragma once

#include "optimized/common/scalar.h"
#include "optimized/cpu/grid.h"

// Pack<T>, the target's vector of kLanes<T> values, and loops over rows in such vectors.

#ifdef SEQPARITY_HIGHWAY_TARGET
#include "optimized/cpu/simd/highway_pack.h"
#else
#define SEQPARITY_TARGET portable

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

inline constexpr int kRegisters = 16;

template <class T>
using Pack = T;

template <class T>
inline constexpr Index kLanes = 1;

using common::at_least;
using common::mul_add;

template <class T>
SEQPARITY_FORMULA T load(const T* from) {
  return *from;
}

template <class T>
SEQPARITY_FORMULA void store(T value, T* to) {
  *to = value;
}

template <class T>
inline constexpr Index kColumnsAtOnce = 1;

template <class T>
SEQPARITY_FORMULA void load_columns(Grid<const T> from, T* columns) {
  *columns = *from.data;
}

inline constexpr bool kCanStream = false;

template <class T>
SEQPARITY_FORMULA void stream(T value, T* to) {
  *to = value;
}

inline void finish_streaming() {}

template <class T>
SEQPARITY_FORMULA T load_first(const T* from, Index count) {
  return count > 0 ? *from : T(0);
}

template <class T>
SEQPARITY_FORMULA void store_first(T value, T* to, Index count) {
  if (count > 0) *to = value;
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
#endif

/// Goes after the parameters of a lambda that handles vectors.
#define SEQPARITY_INLINED __attribute__((always_inline))

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// Asks for a line in the L2 cache; any address will do. Unless this is inlined early, GCC drops the call.
SEQPARITY_FORMULA void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// One vector's worth of columns, or fewer at the end of a row. Its functions take the start of a row.
template <class T, bool kWhole>
struct Columns {
  Index first;
  Index count;

  SEQPARITY_FORMULA Pack<T> get(const T* row) const {
    if constexpr (kWhole) {
      return load(row + first);
    } else {
      return load_first(row + first, count);
    }
  }

  /// For a tensor that is read from end to end. The processor's own prefetcher stops at every page.
  SEQPARITY_FORMULA void look_ahead(const T* row) const {
    if constexpr (kLanes<T> > 1) prefetch(address_of(row + first) + 8192);
  }

  SEQPARITY_FORMULA Pack<T> scan(const T* row) const {
    look_ahead(row);
    return get(row);
  }

  SEQPARITY_FORMULA void set(T* row, Pack<T> value) const {
    if constexpr (kWhole) {
      store(value, row + first);
    } else {
      store_first(value, row + first, count);
    }
  }

  SEQPARITY_FORMULA void put(T* row, Pack<T> value, bool add) const {
    set(row, add ? get(row) + value : value);
  }
};

/// Calls `body` with Columns that together cover the range.
template <class T, class Body>
SEQPARITY_FORMULA void for_columns(Range range, const Body& body) {
  Index j = range.begin;
  for (; j + kLanes<T> <= range.end; j += kLanes<T>) body(Columns<T, true>{j, kLanes<T>});
  if constexpr (kLanes<T> > 1) {
    if (j < range.end) body(Columns<T, false>{j, range.end - j});
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
