#pragma once

#include "optimized/cpu/simd/attention_work.h"
#include "optimized/cpu/simd/pack.h"

// The inner loops of linear_attention: passes over a state S.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

template <class T>
inline constexpr Index kStatePanel = kStatePacks * kLanes<T>;

/// The rows that a sweep takes and gives, each as wide as a panel.
template <class T>
struct alignas(kLineBytes) SweepRows {
  T written[kStatePanel<T>] = {};
  T answer[kStatePanel<T>] = {};
  T read[kStatePanel<T>] = {};
};

/// The parts of a sweep, in their order. Each has a value for every row of S, or is null and left out. So one
/// sweep can end a step and begin the next, with one load and one store for four multiplications.
template <class T>
struct Sweep {
  const T* write_key = nullptr;  ///< S += outer(write_key, written)
  const T* query = nullptr;      ///< answer = query @ S
  const T* factors = nullptr;    ///< S *= factors
  const T* read_key = nullptr;   ///< read = read_key @ S
};

template <class T, bool kWrite, bool kQuery, bool kDecay, bool kRead>
[[gnu::noinline]] void sweep_with(const Sweep<T>& parts, Index height, Grid<const T> from, Grid<T> to,
                                  SweepRows<T>& rows) {
  const auto [write_key, query, factors, read_key] = parts;
  Pack<T> written[kStatePacks], answer[kStatePacks], read[kStatePacks];
#pragma GCC unroll 4
  for (Index j = 0; j < kStatePacks; ++j) {
    written[j] = load(rows.written + j * kLanes<T>);
    answer[j] = read[j] = Pack<T>(0);
  }
  for (Index i = 0; i < height; ++i, from.data += from.stride, to.data += to.stride) {
    const Pack<T> key(kWrite ? write_key[i] : 0), asked(kQuery ? query[i] : 0);
    const Pack<T> factor(kDecay ? factors[i] : 0), next_key(kRead ? read_key[i] : 0);
#pragma GCC unroll 4
    for (Index j = 0; j < kStatePacks; ++j) {
      Pack<T> state = load(from.data + j * kLanes<T>);
      if constexpr (kWrite) state = mul_add(key, written[j], state);
      if constexpr (kQuery) answer[j] = mul_add(asked, state, answer[j]);
      if constexpr (kDecay) state = factor * state;
      if constexpr (kRead) read[j] = mul_add(next_key, state, read[j]);
      if constexpr (kWrite || kDecay) store(state, to.data + j * kLanes<T>);
    }
  }
#pragma GCC unroll 4
  for (Index j = 0; j < kStatePacks; ++j) {
    if constexpr (kQuery) store(answer[j], rows.answer + j * kLanes<T>);
    if constexpr (kRead) store(read[j], rows.read + j * kLanes<T>);
  }
}

/// Sweeps the panel at `from`, and says where it is afterwards: at `to` if it changed. The two may be the
/// same.
template <class T, bool... kHas>
SEQPARITY_FORMULA Grid<const T> sweep(const Sweep<T>& parts, Index height, Grid<const T> from, Grid<T> to,
                                      SweepRows<T>& rows) {
  if constexpr (sizeof...(kHas) == 4) {
    sweep_with<T, kHas...>(parts, height, from, to, rows);
    return parts.write_key || parts.factors ? Grid<const T>(to) : from;
  } else {
    const T* const all[] = {parts.write_key, parts.query, parts.factors, parts.read_key};
    return all[sizeof...(kHas)] ? sweep<T, kHas..., true>(parts, height, from, to, rows)
                                : sweep<T, kHas..., false>(parts, height, from, to, rows);
  }
}

/// A pass over many panels of S, where it lies in the caller's memory.
template <class T>
struct BandPass {
  const T* factors = nullptr;    ///< S *= factors; optional.
  const T* write_key = nullptr;  ///< S += outer(write_key, written), if the pass writes.
  const T* written = nullptr;
  const T* reader = nullptr;  ///< sums = reader @ S
  T* sums = nullptr;
};

/// Takes a few rows at a time, and so nearly follows the order of the addresses. Only if it writes is the new
/// S stored, at `to`.
template <class T, bool kWrite>
[[gnu::noinline]] void pass_in_bands(const BandPass<T>& pass, Index height, Index width, Grid<const T> from,
                                     Grid<T> to) {
  constexpr Index kBandRows = 16;
  const auto [factors, write_key, all_written, reader, all_sums] = pass;
  const T one = 1;
  const Grid<const T> factor_rows = factors ? Grid<const T>{factors, 1} : Grid<const T>{&one, 0};
  std::fill_n(all_sums, width, T(0));
  for (Index first = 0; first < height; first += kBandRows) {
    const Index end = std::min(first + kBandRows, height);
    for (Index column = 0; column < width; column += kStatePanel<T>) {
      Pack<T> written[kStatePacks], sums[kStatePacks];
#pragma GCC unroll 4
      for (Index j = 0; j < kStatePacks; ++j) {
        written[j] = kWrite ? load(all_written + column + j * kLanes<T>) : Pack<T>(0);
        sums[j] = load(all_sums + column + j * kLanes<T>);
      }
      for (Index i = first; i < end; ++i) {
        const Pack<T> factor(*factor_rows.row(i)), key(kWrite ? write_key[i] : 0), asked(reader[i]);
#pragma GCC unroll 4
        for (Index j = 0; j < kStatePacks; ++j) {
          Pack<T> state = factor * load(from.row(i) + column + j * kLanes<T>);
          if constexpr (kWrite) {
            state = mul_add(key, written[j], state);
            store(state, to.row(i) + column + j * kLanes<T>);
          }
          sums[j] = mul_add(asked, state, sums[j]);
        }
      }
#pragma GCC unroll 4
      for (Index j = 0; j < kStatePacks; ++j) store(sums[j], all_sums + column + j * kLanes<T>);
    }
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
