#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "optimized/common/scalar.h"
#include "optimized/cpu/grid.h"

// A Highway vector as a number type for the formulas, with the operations of common/scalar.h.

#define SEQPARITY_TARGET HWY_NAMESPACE

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(HWY_NATIVE_FMA, "Highway's MulAdd rounds twice on this target");

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

template <class T>
using Tag = hn::ScalableTag<T>;

template <class T>
inline constexpr Index kLanes = HWY_MAX_BYTES / sizeof(T);

template <class T>
struct Pack {
  using Scalar = T;
  using Mask = hn::Mask<Tag<T>>;

  Pack() = default;
  SEQPARITY_FORMULA explicit Pack(T value) : raw(hn::Set(Tag<T>(), value)) {}
  SEQPARITY_FORMULA Pack(hn::Vec<Tag<T>> vector) : raw(vector) {}

  SEQPARITY_FORMULA Pack operator-() const { return hn::Neg(raw); }
  SEQPARITY_FORMULA Pack operator+(Pack other) const { return hn::Add(raw, other.raw); }
  SEQPARITY_FORMULA Pack operator-(Pack other) const { return hn::Sub(raw, other.raw); }
  SEQPARITY_FORMULA Pack operator*(Pack other) const { return hn::Mul(raw, other.raw); }
  SEQPARITY_FORMULA Pack operator/(Pack other) const { return hn::Div(raw, other.raw); }
  SEQPARITY_FORMULA Mask operator<(Pack other) const { return hn::Lt(raw, other.raw); }
  SEQPARITY_FORMULA Mask operator>(Pack other) const { return hn::Gt(raw, other.raw); }
  SEQPARITY_FORMULA Mask operator==(Pack other) const { return hn::Eq(raw, other.raw); }

  hn::Vec<Tag<T>> raw;
};

template <class T>
SEQPARITY_FORMULA Pack<T> mul_add(Pack<T> a, Pack<T> b, Pack<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

template <class T>
SEQPARITY_FORMULA Pack<T> neg_mul_add(Pack<T> a, Pack<T> b, Pack<T> c) {
  return hn::NegMulAdd(a.raw, b.raw, c.raw);
}

template <class T>
SEQPARITY_FORMULA Pack<T> magnitude(Pack<T> x) {
  return hn::Abs(x.raw);
}

template <class T>
SEQPARITY_FORMULA Pack<T> with_sign_of(Pack<T> x, Pack<T> sign) {
  return hn::CopySign(x.raw, sign.raw);
}

template <class T>
SEQPARITY_FORMULA Pack<T> square_root(Pack<T> x) {
  return hn::Sqrt(x.raw);
}

template <class T>
SEQPARITY_FORMULA Pack<T> choose(typename Pack<T>::Mask condition, Pack<T> yes, Pack<T> no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

// The minimum and maximum of x86 are this very comparison and choice: on a NaN or a tie, the second operand.
template <class T>
SEQPARITY_FORMULA Pack<T> at_most(Pack<T> x, Pack<T> limit) {
  return HWY_ARCH_X86 ? Pack<T>(hn::Min(limit.raw, x.raw)) : choose(limit < x, limit, x);
}

template <class T>
SEQPARITY_FORMULA Pack<T> at_least(Pack<T> x, Pack<T> limit) {
  return HWY_ARCH_X86 ? Pack<T>(hn::Max(limit.raw, x.raw)) : choose(limit > x, limit, x);
}

template <class T>
SEQPARITY_FORMULA Pack<T> low_bits_to_exponent(Pack<T> x) {
  const auto bits = hn::BitCast(Tag<common::Bits<T>>(), x.raw);
  return hn::BitCast(Tag<T>(), hn::ShiftLeft<common::kFractionBits<T>>(bits));
}

template <class T>
SEQPARITY_FORMULA Pack<T> exponent_to_low_bits(Pack<T> x, Pack<T> base) {
  const auto bits = hn::BitCast(Tag<common::Bits<T>>(), x.raw);
  return hn::Or(base.raw, hn::BitCast(Tag<T>(), hn::ShiftRight<common::kFractionBits<T>>(bits)));
}

template <class T>
SEQPARITY_FORMULA Pack<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
SEQPARITY_FORMULA void store(Pack<T> value, T* to) {
  hn::StoreU(value.raw, Tag<T>(), to);
}

/// The values in a block of 128 bits, within which shuffles are cheap.
template <class T>
inline constexpr Index kColumnsAtOnce = 16 / sizeof(T);

/// A vector whose blocks lie `stride` apart.
template <class D, class T>
SEQPARITY_FORMULA hn::Vec<D> load_blocks(D tag, const T* from, Index stride) {
  constexpr Index kBlocks = hn::MaxLanes(D()) / kColumnsAtOnce<T>;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from + kBlocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// The first kColumnsAtOnce columns of kLanes rows, each as a vector.
template <class T>
SEQPARITY_FORMULA void load_columns(Grid<const T> from, Pack<T>* columns) {
  constexpr Index kCount = kColumnsAtOnce<T>;
  for (Index i = 0; i < kCount; ++i) columns[i] = load_blocks(Tag<T>(), from.row(i), kCount * from.stride);
  // Perfect shuffles transpose each square of blocks.
  for (Index span = 1; span < kCount; span *= 2) {
    Pack<T> shuffled[kCount];
    for (Index i = 0; i < kCount / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(Tag<T>(), columns[i].raw, columns[i + kCount / 2].raw);
      shuffled[2 * i + 1] = hn::InterleaveUpper(Tag<T>(), columns[i].raw, columns[i + kCount / 2].raw);
    }
    for (Index i = 0; i < kCount; ++i) columns[i] = shuffled[i];
  }
}

inline constexpr bool kCanStream = HWY_ARCH_X86;

/// Stores past the caches, to an aligned address.
template <class T>
SEQPARITY_FORMULA void stream(Pack<T> value, T* to) {
  hn::Stream(value.raw, Tag<T>(), to);
}

/// Orders what was streamed before whatever tells another thread of it.
inline void finish_streaming() { hwy::FlushStream(); }

// The first `count` lanes, and zeros in the others. Below AVX-512, Highway's masked accesses may touch the
// rest.
#if HWY_TARGET == HWY_AVX3
template <class T>
SEQPARITY_FORMULA Pack<T> load_first(const T* from, Index count) {
  return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
}

template <class T>
SEQPARITY_FORMULA void store_first(Pack<T> value, T* to, Index count) {
  hn::BlendedStore(value.raw, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
}
#else
template <class T>
HWY_NOINLINE void copy_lanes(const T* from, Index count, T* to) {
  for (Index i = 0; i < kLanes<T>; ++i) {
    if (i < count) to[i] = from[i];
  }
}

template <class T>
SEQPARITY_FORMULA Pack<T> load_first(const T* from, Index count) {
  T lanes[kLanes<T>] = {};
  copy_lanes(from, count, lanes);
  return load(lanes);
}

template <class T>
SEQPARITY_FORMULA void store_first(Pack<T> value, T* to, Index count) {
  T lanes[kLanes<T>];
  store(value, lanes);
  copy_lanes(lanes, count, to);
}
#endif

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
