#pragma once

#include "optimized/cpu/simd/linear_attention.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// Backward of one state. It runs forward once to leave checkpoints, and then from each of those again, the
/// last first. The gradients of the prepared key and queries are added to `work.sums`, laid out as a prepared
/// step.
template <class T>
class StateBackward {
 public:
  StateBackward(const Attention<T>& attention, const AttentionBackward<T>& work, Index state)
      : attention_(attention),
        layer_(attention.layer),
        grad_(*work.gradients),
        work_(work),
        state_(state),
        height_(attention.key_width),
        width_(attention.value_width),
        all_(attention.rows_of(work.sequence)),
        steps_(attention, state, work.prepared) {}

  void run() {
    const Index spans = divide_up(all_.size(), work_.span), padded = round_up(width_, kStatePanel<T>);
    copy_padded(attention_.state_in(layer_.initial_state, work_.sequence, state_), height_, width_, padded,
                checkpoint(0));
    for (Index i = 0; i + 1 < spans; ++i) {
      const Range rows = prepare_span(i);
      for (Index row = rows.begin; row < rows.end; ++row)
        step_forward(row, 0, checkpoint(row == rows.begin ? i : i + 1), checkpoint(i + 1));
    }

    copy_padded(attention_.state_in(grad_.final_state, work_.sequence, state_), height_, width_, padded,
                carry());
    for (Index i = spans - 1; i >= 0; --i) {
      const Range rows = prepare_span(i);
      const auto before = [&](Index slot) { return slot == 0 ? checkpoint(i) : after(slot - 1); };
      for (Index slot = 0; slot < rows.size(); ++slot)
        step_forward(rows.begin + slot, slot, before(slot), after(slot));
      for (Index slot = rows.size() - 1; slot >= 0; --slot)
        step_backward(rows.begin + slot, slot, before(slot));
    }
    if (const Grid<T> to = attention_.state_in(grad_.initial_state, work_.sequence, state_)) {
      for (Index i = 0; i < height_; ++i) put(carry().row(i), width_, to.row(i), grad_.accumulate);
    }
  }

 private:
  Grid<T> scratch_state(Index index) const {
    return {work_.states.row(index * height_), work_.states.stride};
  }
  Grid<T> carry() const { return scratch_state(0); }
  Grid<T> after(Index slot) const { return scratch_state(1 + slot); }
  Grid<T> checkpoint(Index index) const { return scratch_state(1 + work_.span + index); }
  T* d_update() const { return work_.updates.row(0); }
  T* update(Index slot) const { return work_.updates.row(1 + 2 * slot); }
  T* error(Index slot) const { return work_.updates.row(2 + 2 * slot); }

  Range panel_at(Index column) const { return {column, std::min(column + kStatePanel<T>, width_)}; }
  const T* upstream(Index row, Index g) const {
    return grad_.output ? grad_.output.row(row) + steps_.output_column(g) : work_.zeros;
  }
  void give(T& to, T gradient) const { to = grad_.accumulate ? to + gradient : gradient; }

  Range prepare_span(Index index) {
    const Index first = all_.begin + index * work_.span;
    const Range rows = {first, std::min(first + work_.span, all_.end)};
    steps_.prepare(rows);
    return rows;
  }

  void step_forward(Index row, Index slot, Grid<const T> from, Grid<T> to) {
    for (Index column = 0; column < width_; column += kStatePanel<T>) {
      const Range columns = panel_at(column);
      const Grid<T> panel = to.from_column(column);
      const Grid<const T> decayed =
          sweep<T>({.factors = steps_.factors(row), .read_key = steps_.read_key(row)}, height_,
                   from.from_column(column), panel, vectors_);
      steps_.find_update(row, columns, vectors_.read, vectors_.written);
      sweep<T>({.write_key = steps_.key(row)}, height_, decayed, panel, vectors_);
      put(vectors_.written, columns.size(), update(slot) + column, false);
      put(vectors_.read, columns.size(), error(slot) + column, false);
    }
  }

  void step_backward(Index row, Index slot, Grid<const T> before) {
    through_output(row, slot);
    if (grad_.beta) give(grad_.beta(row, state_), dot(d_update(), error(slot), width_));
    T* d_value = d_update();
    if (layer_.beta) {
      const Pack<T> beta(layer_.beta(row, state_));
      for_columns<T>({0, width_},
                     [&](auto at) SEQPARITY_INLINED { at.set(d_value, beta * at.get(d_value)); });
    }
    if (grad_.value) put(d_value, width_, grad_.value.row(row) + state_ * width_, grad_.accumulate);
    through_state(row, slot, before, d_value);
    if (grad_.decay) through_exponential(row);
  }

  /// Adds the outputs' gradients to the carry, and gives those of the queries and the update.
  void through_output(Index row, Index slot) {
    const Index queries = layer_.queries_per_key;
    for (Index column = 0; column < width_; column += kStatePanel<T>) {
      const Index count = panel_at(column).size();
      const Grid<T> panel = carry().from_column(column);
      for (Index g = 0; g < queries; ++g) {
        put(upstream(row, g) + column, count, vectors_.written, false);
        sweep<T>(
            {.write_key = steps_.query(row, g), .read_key = g + 1 == queries ? steps_.key(row) : nullptr},
            height_, panel, panel, vectors_);
      }
      put(vectors_.read, count, d_update() + column, false);
    }
    for (Index g = 0; grad_.query && g < queries; ++g) {
      T* d_query = work_.sums.row(row - all_.begin) + (2 + g) * height_;
      for (Index i = 0; i < height_; ++i) d_query[i] += dot(after(slot).row(i), upstream(row, g), width_);
    }
  }

  /// Takes the carry back to the state before the step, and gives the gradients of the key and the factors.
  void through_state(Index row, Index slot, Grid<const T> before, const T* d_value) {
    const T *key = steps_.key(row), *factors = steps_.factors(row);
    T *d_key = work_.sums.row(row - all_.begin), *d_factors = d_key + height_;
    for (Index i = 0; i < height_; ++i) {
      T* d_state = carry().row(i);
      const T* previous = before.row(i);
      const Pack<T> factor(factors ? factors[i] : 1), minus_key(-key[i]);
      if (grad_.key) d_key[i] += dot(d_state, update(slot), width_);
      if (grad_.key && layer_.beta) {
        d_key[i] -= sum_in_strands<T>(width_, [&](auto at, Pack<T> sums) SEQPARITY_INLINED {
          return mul_add(factor * at.get(previous), at.get(d_value), sums);
        });
      }
      if (layer_.beta) {
        for_columns<T>({0, width_}, [&](auto at) SEQPARITY_INLINED {
          at.set(d_state, mul_add(minus_key, at.get(d_value), at.get(d_state)));
        });
      }
      if (grad_.decay) d_factors[i] = dot(d_state, previous, width_);
      if (factors)
        for_columns<T>({0, width_},
                       [&](auto at) SEQPARITY_INLINED { at.set(d_state, factor * at.get(d_state)); });
    }
  }

  void through_exponential(Index row) {
    const T *factors = steps_.factors(row), *d_factors = work_.sums.row(row - all_.begin) + height_;
    if (layer_.decay_per_key) {
      for (Index i = 0; i < height_; ++i)
        give(grad_.decay(row, state_ * height_ + i), d_factors[i] * factors[i]);
    } else {
      const T sum = sum_in_strands<T>(
          height_, [=](auto at, Pack<T> sums) SEQPARITY_INLINED { return sums + at.get(d_factors); });
      give(grad_.decay(row, state_), sum * factors[0]);
    }
  }

  SweepRows<T> vectors_;
  const Attention<T>& attention_;
  const LinearAttention<T>& layer_;
  const LinearAttentionGradients<T>& grad_;
  const AttentionBackward<T>& work_;
  Index state_, height_, width_;
  Range all_;
  StateSteps<T> steps_;
};

/// From the gradient of a prepared key or query, which it overwrites, to that of the `given` one.
template <class T>
void unprepare(const Attention<T>& attention, const T* given, T scale, T* gradient) {
  const Range all = {0, attention.key_width};
  for_columns<T>(all,
                 [&](auto at) SEQPARITY_INLINED { at.set(gradient, Pack<T>(scale) * at.get(gradient)); });
  if (!attention.layer.normalize) return;
  const T inverse = inverse_norm(attention, given);
  const Pack<T> along(-dot(gradient, given, all.size()) * inverse * inverse * inverse);
  for_columns<T>(all, [&](auto at) SEQPARITY_INLINED {
    at.set(gradient, mul_add(along, at.get(given), Pack<T>(inverse) * at.get(gradient)));
  });
}

template <class T>
void linear_attention_backward(const Attention<T>& attention, const AttentionBackward<T>& work) {
  const LinearAttention<T>& layer = attention.layer;
  const LinearAttentionGradients<T>& grad = *work.gradients;
  const Range rows = attention.rows_of(work.sequence);
  const Index width = attention.key_width;
  for (Index i = 0; i < rows.size(); ++i) std::fill_n(work.sums.row(i), attention.prepared_width(), T(0));
  for (Index r = 0; r < layer.values_per_key; ++r)
    StateBackward<T>(attention, work, work.head * layer.values_per_key + r).run();

  for (Index row = rows.begin; row < rows.end; ++row) {
    const auto finish = [&](Matrix<const T> given, Matrix<T> to, Index vector, T scale, T* sum) {
      if (!to) return;
      unprepare(attention, given.row(row) + vector * width, scale, sum);
      put(sum, width, to.row(row) + vector * width, grad.accumulate);
    };
    T* sums = work.sums.row(row - rows.begin);
    finish(layer.key, grad.key, work.head, 1, sums);
    for (Index g = 0; g < layer.queries_per_key; ++g)
      finish(layer.query, grad.query, work.head * layer.queries_per_key + g, attention.scale,
             sums + (2 + g) * width);
  }
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
