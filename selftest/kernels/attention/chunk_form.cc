#include "selftest/kernels/attention/chunk_form.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "selftest/kernels/engine/rounding.h"

namespace seqparity::selftest::attention {
namespace {

using Tile = ChunkForm::Tile;

/// With a decay for each key, pairs of steps within a band of this many are summed without a matrix product.
constexpr Index kBand = 16;

enum class Diagonal { kept, zeroed };

Tile lower(Tile tile, Diagonal diagonal) {
  for (Index t = 0; t < tile.rows; ++t)
    std::fill(tile.row(t) + t + (diagonal == Diagonal::kept ? 1 : 0), tile.row(t) + tile.columns, 0.0F);
  return tile;
}

Tile running_sums(Tile tile) {
  for (Index t = 1; t < tile.rows; ++t) tile.add(t, 0, tile.cut(t - 1));
  return tile;
}

Tile running_sums_from_end(Tile tile) {
  for (Index t = tile.rows - 1; t > 0; --t) tile.add(t - 1, 0, tile.cut(t));
  return tile;
}

/// Of I + a, by substitution. Only what lies below the diagonal of `a` is read.
Tile unit_lower_inverse(const Tile& a) {
  Tile inverse(a.rows, a.rows);
  for (Index t = 0; t < a.rows; ++t) {
    for (Index s = 0; s < t; ++s) {
      for (Index j = 0; j <= s; ++j) inverse(t, j) -= a(t, s) * inverse(s, j);
    }
    inverse(t, t) = 1;
  }
  return inverse;
}

}  // namespace

ChunkForm::ChunkForm(const Style& style, DType dtype, float scale, const Steps<float>& steps)
    : style_(style),
      dtype_(dtype),
      in_(steps),
      early_scale_(style.scale_query ? scale : 1),
      late_scale_(style.scale_query ? 1 : scale),
      sums_(running_sums(steps.decay)) {
  if (style.base_two) sums_ = sums_ * std::numbers::log2e_v<float>;
  if (style.bug == Bug::narrow_sums) round_row(DType::bfloat16, sums_.row(0), std::ssize(sums_.values));
  const Index count = steps.count();
  const Tile nothing(1, sums_.columns);
  const bool padded = style.bug == Bug::last_sum_from_padding && count < style.chunk;
  Tile last = padded ? nothing : sums_.cut(count - 1);
  from_start_ = exponential(sums_);
  to_end_ = exponential(sums_ * -1.0F + last);
  if (style.bug == Bug::last_decay_dropped) last = count > 1 ? sums_.cut(count - 2) : nothing;
  kept_ = transposed(exponential(last));
  if (one_decay()) between_ = decays_between_steps();
  if (steps.has_beta()) solve();
}

Tile ChunkForm::stored(Tile tile) const {
  round_row(dtype_, tile.row(0), std::ssize(tile.values));
  return tile;
}

Tile ChunkForm::dot(const Tile& a, const Tile& b) const { return product(stored(a), stored(b)); }

Tile ChunkForm::exponential(Tile tile) const {
  return mapped(std::move(tile), [&](float x) { return style_.base_two ? std::exp2(x) : std::exp(x); });
}

Tile ChunkForm::decays_between_steps() const {
  const Index count = in_.count();
  const Tile differences = Tile(count, count) + sums_ - transposed(sums_);
  if (style_.bug == Bug::mask_after_exp)
    return exponential(differences) * lower(Tile(count, count, 1), Diagonal::kept);
  return lower(exponential(lower(differences, Diagonal::kept)), Diagonal::kept);
}

/// result[t, s] is the sum over k of readers[t, k] * key[s, k] * exp(sums[t, k] - sums[s, k]), for s <= t.
Tile ChunkForm::pairs(const Tile& readers) const {
  if (one_decay()) {
    const Tile all = dot(readers, transposed(in_.key)) * between_;
    return style_.bug == Bug::mask_after_exp ? all : lower(all, Diagonal::kept);
  }
  Tile result(in_.count(), in_.count());
  for (Index top = 0; top < in_.count(); top += kBand) {
    const Index height = std::min(kBand, in_.count() - top);
    // Split at the band's first step, so that neither factor exceeds 1.
    const Tile since = exponential(sums_.cut(top, height) - sums_.cut(top));
    const Tile until = exponential(sums_.cut(0, top) * -1.0F + sums_.cut(top));
    result.add(top, 0, dot(readers.cut(top, height) * since, transposed(in_.key.cut(0, top) * until)));
    for (Index s = top; s < top + height; ++s) {
      const Index later = top + height - s;
      const Tile decays = exponential(sums_.cut(s, later) - sums_.cut(s));
      result.add(s, s, row_sums(readers.cut(s, later) * in_.key.cut(s) * decays));
    }
  }
  return result;
}

/// Gives the readers' gradient, and adds to those of the key and the sums. `grad_pairs` must be masked.
Tile ChunkForm::pairs_backward(const Tile& readers, const Tile& grad_pairs, Steps<float>& grad) const {
  if (one_decay()) {
    const Tile grad_products = grad_pairs * between_;
    const Tile grad_differences = grad_products * dot(readers, transposed(in_.key));
    grad.decay.add(0, 0, row_sums(grad_differences) - transposed(column_sums(grad_differences)));
    grad.key.add(0, 0, dot(transposed(grad_products), readers));
    return dot(grad_products, in_.key);
  }
  Tile grad_readers(in_.count(), in_.key.columns);
  Tile grad_key = grad_readers;
  for (Index top = 0; top < in_.count(); top += kBand) {
    const Index height = std::min(kBand, in_.count() - top);
    const Tile since = exponential(sums_.cut(top, height) - sums_.cut(top));
    const Tile until = exponential(sums_.cut(0, top) * -1.0F + sums_.cut(top));
    const Tile band = grad_pairs.cut(top, height, 0, top);
    grad_readers.add(top, 0, dot(band, in_.key.cut(0, top) * until) * since);
    grad_key.add(0, 0, dot(transposed(band), readers.cut(top, height) * since) * until);
    for (Index s = top; s < top + height; ++s) {
      const Index later = top + height - s;
      const Tile weights = exponential(sums_.cut(s, later) - sums_.cut(s)) * grad_pairs.cut(s, later, s, 1);
      grad_readers.add(s, 0, weights * in_.key.cut(s));
      grad_key.add(s, 0, column_sums(weights * readers.cut(s, later)));
    }
  }
  grad.decay.add(0, 0, readers * grad_readers - in_.key * grad_key);
  grad.key.add(0, 0, grad_key);
  return grad_readers;
}

Tile ChunkForm::scores(const Tile& query) const {
  return style_.bug == Bug::diagonal_masked ? lower(pairs(query), Diagonal::zeroed) : pairs(query);
}

void ChunkForm::solve() {
  key_beta_ = style_.bug == Bug::beta_on_value_only ? in_.key : in_.key * in_.beta;
  inverse_ = style_.decay_outside_solve && one_decay()
                 ? unit_lower_inverse(dot(key_beta_, transposed(in_.key))) * between_
                 : unit_lower_inverse(pairs(key_beta_));
  u_ = stored(dot(inverse_, in_.value * in_.beta));
  w_ = stored(dot(inverse_, key_beta_ * from_start_));
}

Tile ChunkForm::update(const Tile& state) const { return in_.has_beta() ? u_ - dot(w_, state) : in_.value; }

std::vector<Tile> ChunkForm::forward(Tile& state) const {
  const bool on_values = style_.decay_values && one_decay();
  const Tile updates = update(state);
  std::vector<Tile> outputs;
  for (const Tile& given : in_.queries) {
    const Tile query = given * early_scale_;
    const Tile of_state = on_values ? dot(query, state) * from_start_ : dot(query * from_start_, state);
    outputs.push_back((of_state + dot(scores(query), updates)) * late_scale_);
  }
  state = state * kept_ + (on_values ? dot(transposed(in_.key), updates * to_end_)
                                     : dot(transposed(in_.key * to_end_), updates));
  return outputs;
}

void ChunkForm::solve_backward(const Tile& state, const Tile& grad_update, Steps<float>& grad) const {
  const Tile grad_w = dot(grad_update, transposed(state)) * -1.0F;
  const Tile inverse = transposed(inverse_);
  const Tile grad_value_beta = dot(inverse, grad_update);
  Tile grad_key_beta = dot(inverse, grad_w) * from_start_;
  grad.decay.add(0, 0, in_.per_decay(grad_key_beta * key_beta_));

  const Tile grad_inverse =
      dot(grad_update, transposed(in_.value * in_.beta)) + dot(grad_w, transposed(key_beta_ * from_start_));
  const Tile grad_system = dot(inverse, dot(lower(grad_inverse, Diagonal::zeroed), inverse)) * -1.0F;
  grad_key_beta.add(0, 0, pairs_backward(key_beta_, lower(grad_system, Diagonal::zeroed), grad));

  grad.value = grad_value_beta * in_.beta;
  grad.key.add(0, 0, grad_key_beta * in_.beta);
  grad.beta = row_sums(grad_value_beta * in_.value) + row_sums(grad_key_beta * in_.key);
}

Steps<float> ChunkForm::backward(const Tile& state, const std::vector<Tile>& grad_outputs,
                                 Tile& grad_state) const {
  // Until the end, grad.decay is the gradient of the sums.
  Steps<float> grad = in_.zeros();
  const Tile updates = update(state);
  Tile grad_update = dot(in_.key * to_end_, grad_state);
  grad.key = dot(updates, transposed(grad_state)) * to_end_;
  const Tile grad_to_end = in_.per_decay(grad.key * in_.key);
  const Tile grad_kept = in_.per_decay(transposed(row_sums(stored(state) * stored(grad_state))));
  grad.decay = grad_to_end * -1.0F;
  grad.decay.add(in_.count() - 1, 0, column_sums(grad_to_end) + grad_kept * transposed(kept_));
  grad_state = grad_state * kept_;

  for (std::size_t g = 0; g < grad_outputs.size(); ++g) {
    const Tile& upstream = grad_outputs[g];
    const Tile query = in_.queries[g] * early_scale_;
    grad_update.add(0, 0, dot(transposed(scores(query) * late_scale_), upstream));
    grad_state.add(0, 0, dot(transposed(query * from_start_), upstream) * late_scale_);
    const Tile through_state = dot(upstream, transposed(state)) * from_start_ * late_scale_;
    grad.decay.add(0, 0, in_.per_decay(through_state * query));
    const Tile grad_scores = lower(dot(upstream, transposed(updates)) * late_scale_, Diagonal::kept);
    grad.queries[g] = (through_state + pairs_backward(query, grad_scores, grad)) * early_scale_;
  }

  if (in_.has_beta()) {
    grad_state = grad_state - dot(transposed(w_), grad_update);
    solve_backward(state, grad_update, grad);
  } else {
    grad.value = grad_update;
  }
  grad.decay = style_.bug == Bug::gradient_summed_forward ? running_sums(grad.decay)
                                                          : running_sums_from_end(grad.decay);
  return grad;
}

}  // namespace seqparity::selftest::attention
