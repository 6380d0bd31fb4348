#pragma once

#include "core/gru.h"
#include "core/saved_access.h"
#include "core/sequence_to_batch.h"
#include "selftest/kernels/engine/projection.h"

namespace seqparity::selftest {

/// One row for each input row, or a single one when nothing is kept.
template <class T>
struct GruTape {
  Table<T> previous;   ///< h'
  Table<T> arguments;  ///< Of the gates u, r, c.
  Table<T> gates;
  Table<T> reset;   ///< r * h'
  Table<T> linear;  ///< h' @ state_weight + state_bias
};

template <class T>
void gru_forward(const Style& style, const Gru<T>& layer, Saved* saved) {
  const Arithmetic<T> math(style);
  const Index width = layer.state_weight.rows();
  const bool keep = saved != nullptr || layer.batch_gate || layer.batch_reset_hidden_prev;
  const Index kept = keep ? layer.input.rows() : 1;
  GruTape<T> tape{{kept, width}, {kept, 3 * width}, {kept, 3 * width}, {kept, width}, {kept, width}};
  const Projection<T> projection(style, layer, 3 * width);
  const Packed<T> gate_weight(layer.gate_weight, false, style.tf32.forward);
  const Packed<T> state_weight(layer.state_weight, false, style.tf32.forward);
  std::vector<T> h(width);

  const auto advance = [&](Index row, bool from_no_state) {
    const Index slot = keep ? row : 0;
    T* sum = tape.arguments.row(slot);
    T* candidate_sum = sum + 2 * width;
    T* u = tape.gates.row(slot);
    T* r = u + width;
    T* c = r + width;
    T* reset = tape.reset.row(slot);
    std::copy(h.begin(), h.end(), tape.previous.row(slot));

    projection.begin(sum, row);
    gate_weight.add_product(style, sum, h.data());
    projection.finish(sum, 0, 2 * width);
    math.activate(layer.gate_activation, sum, 2 * width, u);
    for (Index j = 0; j < width; ++j) reset[j] = r[j] * h[j];
    math.store(reset, width);

    if (!layer.linear_before_reset) {
      state_weight.add_product(style, candidate_sum, reset);
    } else if (!from_no_state || style.defect != Defect::first_step_skips_state_bias) {
      T* linear = tape.linear.row(slot);
      load_row(linear, reference::as_row(layer.state_bias), 0, width);
      state_weight.add_product(style, linear, h.data());
      math.store(linear, width);
      for (Index j = 0; j < width; ++j)
        candidate_sum[j] = math.multiply_add(r[j], linear[j], candidate_sum[j]);
    }
    projection.finish(sum, 2 * width, width);
    math.activate(layer.activation, candidate_sum, width, c);

    for (Index j = 0; j < width; ++j) {
      h[j] = layer.origin_mode ? math.blend(u[j], c[j], h[j]) : math.blend(u[j], h[j], c[j]);
    }
    math.store(h.data(), width);
    round_row(style.saved, u, 3 * width);
    store_row(layer.hidden, row, h.data());
  };

  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    load_row(h.data(), layer.h0, s, width);
    for (Index t = 0; t < layer.offsets[s + 1] - layer.offsets[s]; ++t) {
      advance(reference::row_at(layer.offsets, s, t, layer.reverse), t == 0 && !layer.h0);
    }
    store_row(layer.final_hidden, s, h.data());
  }

  if (layer.batch_gate || layer.batch_reset_hidden_prev || layer.batch_hidden) {
    const std::vector<Index> rows = sequence_to_batch(layer.offsets, layer.reverse).batch_rows;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      store_row<T>(layer.batch_hidden, i, layer.hidden.row(rows[i]));
      if (!keep) continue;
      store_row<T>(layer.batch_gate, i, tape.gates.row(rows[i]));
      store_row<T>(layer.batch_reset_hidden_prev, i, tape.reset.row(rows[i]));
    }
  }
  if (saved != nullptr) SavedAccess::reuse<GruTape<T>>(*saved) = std::move(tape);
}

template <class T>
void gru_backward(const Style& style, const Gru<T>& layer, const Saved& saved, const GruGradients<T>& grad) {
  const Arithmetic<T> math(style);
  const Index width = layer.state_weight.rows();
  const auto& tape = SavedAccess::read<GruTape<T>>(saved);
  const Packed<T> gate_weight(layer.gate_weight, true, style.tf32.backward);
  const Packed<T> state_weight(layer.state_weight, true, style.tf32.backward);
  Table<T> gates(layer.input.rows(), 3 * width);
  Table<T> inners(layer.input.rows(), width);  // The gradients of `linear`, or else of `reset`.
  std::vector<T> dh(width);

  // Turns dh into the gradient of h', with the upstream gradient of row `early` unless that is negative.
  const auto retreat = [&](Index row, Index early) {
    const T* previous = tape.previous.row(row);
    const T* x = tape.arguments.row(row);
    const T* u = tape.gates.row(row);
    const T* r = u + width;
    const T* c = r + width;
    T* du = gates.row(row);
    T* dr = du + width;
    T* dc = dr + width;
    T* inner = inners.row(row);

    for (Index j = 0; j < width; ++j) {
      const T rest = math.subtract(1, u[j]);
      const T difference =
          layer.origin_mode ? math.subtract(previous[j], c[j]) : math.subtract(c[j], previous[j]);
      du[j] = math.multiply(dh[j], difference, math.slope(layer.gate_activation, x[j], u[j]));
      dc[j] = math.multiply(dh[j], layer.origin_mode ? rest : u[j],
                            math.slope(layer.activation, x[2 * width + j], c[j]));
      dh[j] = math.multiply(dh[j], layer.origin_mode ? u[j] : rest);
    }
    math.store(dc, width);
    if (early >= 0) math.add_row(dh.data(), grad.hidden, early);

    if (!layer.linear_before_reset) state_weight.add_product(style, inner, dc);
    for (Index j = 0; j < width; ++j) {
      const T slope = math.slope(layer.gate_activation, x[width + j], r[j]);
      if (layer.linear_before_reset) {
        dr[j] = math.multiply(dc[j], tape.linear.row(row)[j], slope);
        inner[j] = math.multiply(dc[j], r[j]);
      } else {
        dr[j] = math.multiply(inner[j], previous[j], slope);
        dh[j] = math.multiply_add(inner[j], r[j], dh[j]);
      }
    }
    math.store(du, 2 * width);
    math.store(inner, width);
    if (layer.linear_before_reset) state_weight.add_product(style, dh.data(), inner);
    gate_weight.add_product(style, dh.data(), du);
    math.store(dh.data(), width);
  };

  reference::clear_unless(grad.accumulate, grad.input, grad.input_weight, grad.gate_weight, grad.state_weight,
                          grad.bias, grad.state_bias, grad.h0);
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    const auto row_at = [&](Index t) { return reference::row_at(layer.offsets, s, t, layer.reverse); };
    const Index last = layer.offsets[s + 1] - layer.offsets[s] - 1;
    load_row(dh.data(), grad.final_hidden, s, width);
    for (Index t = last; t >= 0; --t) {
      if (t == last || !style.upstream_first) math.add_row(dh.data(), grad.hidden, row_at(t));
      retreat(row_at(t), t > 0 && style.upstream_first ? row_at(t - 1) : -1);
    }
    reference::add_to(grad.h0, s, dh.data());
  }

  add_weight_gradient(style, grad.gate_weight, tape.previous.view(), gates.view());
  if (layer.linear_before_reset) {
    add_weight_gradient(style, grad.state_weight, tape.previous.view(), inners.view());
    add_rows(style, grad.state_bias, inners.view());
  } else {
    add_weight_gradient(style, grad.state_weight, tape.reset.view(), gates.view(), 2 * width);
  }
  project_backward(style, layer, grad, gates.view());
}

}  // namespace seqparity::selftest
