#pragma once

#include "optimized/cpu/simd/row.h"
#include "optimized/cpu/simd/state_sweep.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// What a key or query is multiplied by to normalise it.
template <class T>
T inverse_norm(const Attention<T>& attention, const T* vector) {
  return 1 / common::square_root(dot(vector, vector, attention.key_width) + attention.epsilon);
}

/// The steps of one state: where their inputs lie, and how they are prepared for sweeps.
template <class T>
class StateSteps {
 public:
  StateSteps(const Attention<T>& attention, Index state, Grid<T> prepared)
      : attention_(attention),
        layer_(attention.layer),
        width_(attention.key_width),
        state_(state),
        head_(state / layer_.values_per_key),
        prepared_(prepared) {}

  /// Makes key(), factors() and query() valid for these rows, and for no others.
  void prepare(Range rows) {
    first_ = rows.begin;
    const Index width = width_;
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* to = prepared_.row(row - first_);
      prepare_vector(given_key(row), 1, to);
      if (layer_.decay) prepare_factors(row, to + width);
      for (Index g = 0; g < layer_.queries_per_key; ++g)
        prepare_vector(given_query(row, g), attention_.scale, to + (2 + g) * width);
    }
  }

  const T* key(Index row) const { return prepared_.row(row - first_); }
  /// Null without a decay.
  const T* factors(Index row) const { return layer_.decay ? key(row) + width_ : nullptr; }
  const T* query(Index row, Index g) const { return key(row) + (2 + g) * width_; }
  /// Null without the delta rule.
  const T* read_key(Index row) const { return layer_.beta ? key(row) : nullptr; }

  const T* given_key(Index row) const { return layer_.key.row(row) + head_ * width_; }
  const T* given_query(Index row, Index g) const {
    return layer_.query.row(row) + (head_ * layer_.queries_per_key + g) * width_;
  }
  const T* value(Index row) const { return layer_.value.row(row) + state_ * attention_.value_width; }
  /// Where a query's result starts in a row of the output.
  Index output_column(Index g) const {
    return (state_ * layer_.queries_per_key + g) * attention_.value_width;
  }

  /// What the step writes to some columns. With the delta rule, `read` is key @ S and becomes what beta
  /// multiplies, unless it is `written` itself.
  SEQPARITY_FORMULA void find_update(Index row, Range columns, T* read, T* written) const {
    const T* values = value(row) + columns.begin;
    if (!layer_.beta) return put(values, columns.size(), written, false);
    const Pack<T> beta(layer_.beta(row, state_));
    for_columns<T>({0, columns.size()}, [&](auto at) SEQPARITY_INLINED {
      const Pack<T> error = at.get(values) - at.get(read);
      at.set(read, error);
      at.set(written, beta * error);
    });
  }

  /// Asks for one panel's share of what a later row needs. Rows lie too far apart for the processor to guess.
  SEQPARITY_FORMULA void ask_for(Index row, Range columns, Range keys) const {
    const auto ask = [](const T* vector, Range part) SEQPARITY_INLINED {
      for (std::uintptr_t at = address_of(vector + part.begin) & -kLineBytes;
           at < address_of(vector + part.end); at += kLineBytes)
        prefetch(at);
    };
    ask(given_key(row), keys);
    ask(value(row), columns);
    for (Index g = 0; g < layer_.queries_per_key; ++g) {
      ask(given_query(row, g), keys);
      ask(layer_.output.row(row) + output_column(g), columns);
    }
    if (layer_.decay && layer_.decay_per_key) ask(&layer_.decay(row, state_ * width_), keys);
    if (layer_.decay && !layer_.decay_per_key) prefetch(address_of(&layer_.decay(row, state_)));
    if (layer_.beta) prefetch(address_of(&layer_.beta(row, state_)));
  }

 private:
  void prepare_vector(const T* from, T scale, T* to) const {
    const Pack<T> inverse(layer_.normalize ? inverse_norm(attention_, from) : 1);
    for_columns<T>({0, width_},
                   [&](auto at) SEQPARITY_INLINED { at.set(to, at.get(from) * inverse * Pack<T>(scale)); });
  }

  void prepare_factors(Index row, T* to) const {
    if (layer_.decay_per_key) {
      const T* from = &layer_.decay(row, state_ * width_);
      for_columns<T>({0, width_},
                     [&](auto at) SEQPARITY_INLINED { at.set(to, common::exponential(at.get(from))); });
    } else {
      const Pack<T> factor = common::exponential(Pack<T>(layer_.decay(row, state_)));
      for_columns<T>({0, width_}, [&](auto at) SEQPARITY_INLINED { at.set(to, factor); });
    }
  }

  const Attention<T>& attention_;
  const LinearAttention<T>& layer_;
  Index width_, state_, head_;
  Grid<T> prepared_;
  Index first_ = 0;
};

/// Copies `columns` of each row, or zeros if `from` is absent, and fills up to `padded` with zeros.
template <class T>
void copy_padded(Grid<const T> from, Index rows, Index columns, Index padded, Grid<T> to) {
  if (!from) columns = 0;
  for (Index i = 0; i < rows; ++i) {
    if (from) put(from.row(i), columns, to.row(i), false);
    std::fill(to.row(i) + columns, to.row(i) + padded, T(0));
  }
}

/// Takes one panel through the prepared rows. It starts at `from`, lives in `panel` and ends at `to`.
/// Meanwhile it asks for its share `keys` of the next block, if that starts before `end`.
template <class T>
void attend_block(const Attention<T>& attention, const StateSteps<T>& steps, Range rows, Index end,
                  Range columns, Range keys, Grid<const T> from, Grid<T> panel, Grid<T> to) {
  const Index height = attention.key_width, queries = attention.layer.queries_per_key;
  SweepRows<T> vectors;
  from = sweep<T>({.factors = steps.factors(rows.begin), .read_key = steps.read_key(rows.begin)}, height,
                  from, panel, vectors);
  for (Index row = rows.begin; row < rows.end; ++row) {
    const bool last = row + 1 == rows.end;
    if (row + kAttentionBlock < end) steps.ask_for(row + kAttentionBlock, columns, keys);
    steps.find_update(row, columns, vectors.read, vectors.written);
    for (Index g = 0; g < queries; ++g) {
      Sweep<T> parts = {.write_key = g == 0 ? steps.key(row) : nullptr, .query = steps.query(row, g)};
      if (g + 1 == queries && !last) {
        parts.factors = steps.factors(row + 1);
        parts.read_key = steps.read_key(row + 1);
      }
      from = sweep(parts, height, from, last ? to : panel, vectors);
      put(vectors.answer, columns.size(),
          attention.layer.output.row(row) + steps.output_column(g) + columns.begin, false);
    }
  }
}

/// Decoding uses each value of the state twice and no more, so moving it costs more than the arithmetic. So
/// it is not copied to panels. `scratch` has room for the columns.
template <class T>
void attend_once(const Attention<T>& attention, const StateSteps<T>& steps, Index row, Range columns,
                 Grid<const T> from, Grid<T> to, T* scratch) {
  const Index height = attention.key_width, width = columns.size();
  const auto output = [&](Index g) {
    return attention.layer.output.row(row) + steps.output_column(g) + columns.begin;
  };
  if (steps.read_key(row))
    pass_in_bands<T, false>({.factors = steps.factors(row), .reader = steps.key(row), .sums = scratch},
                            height, width, from, {});
  steps.find_update(row, columns, scratch, scratch);
  pass_in_bands<T, true>({steps.factors(row), steps.key(row), scratch, steps.query(row, 0), output(0)},
                         height, width, from, to);
  for (Index g = 1; g < attention.layer.queries_per_key; ++g)
    pass_in_bands<T, false>({.reader = steps.query(row, g), .sums = output(g)}, height, width, to, {});
}

template <class T>
void linear_attention(const Attention<T>& attention, const AttentionForward<T>& work) {
  constexpr Index kWidth = kStatePanel<T>;
  const Index height = attention.key_width, panels = divide_up(work.columns.size(), kWidth);
  const Range all = attention.rows_of(work.sequence);
  const Grid<const T> initial = attention.state_in(attention.layer.initial_state, work.sequence, work.state);
  const Grid<T> final = attention.state_in(attention.layer.final_state, work.sequence, work.state);
  if (all.size() == 0 && final && final.data != initial.data) {
    copy_padded(initial.from_column(work.columns.begin), height, work.columns.size(), work.columns.size(),
                final.from_column(work.columns.begin));
  }

  StateSteps<T> steps(attention, work.state, work.prepared);
  if (all.size() == 1 && initial && final && work.columns.size() % kWidth == 0) {
    steps.prepare(all);
    return attend_once(attention, steps, all.begin, work.columns, initial.from_column(work.columns.begin),
                       final.from_column(work.columns.begin), work.panels);
  }
  for (Index first = all.begin; first < all.end; first += kAttentionBlock) {
    const Range rows = {first, std::min(first + kAttentionBlock, all.end)};
    steps.prepare(rows);
    for (Index p = 0; p < panels; ++p) {
      const Index column = work.columns.begin + p * kWidth;
      const Range columns = {column, std::min(column + kWidth, work.columns.end)};
      // With no later block to keep them for, all panels use the scratch that is already in the L1 cache.
      const Grid<T> panel = {work.panels + (all.size() > kAttentionBlock ? p * height * kWidth : 0), kWidth};
      // Sweeps read and write a whole panel in the caller's own states, which spares a short sequence two
      // copies.
      const bool whole = columns.size() == kWidth, starts = rows.begin == all.begin,
                 ends = final && rows.end == all.end;
      if (starts && !(whole && initial))
        copy_padded(initial.from_column(column), height, columns.size(), kWidth, panel);
      attend_block<T>(attention, steps, rows, all.end, columns, share_of(height, kLine<T>, p, panels),
                      starts && whole && initial ? initial.from_column(column) : Grid<const T>(panel), panel,
                      ends && whole ? final.from_column(column) : panel);
      if (ends && !whole)
        copy_padded<T>(panel, height, columns.size(), columns.size(), final.from_column(column));
    }
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
