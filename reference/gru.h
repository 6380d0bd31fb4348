#pragma once

#include "core/gru.h"
#include "core/options.h"
#include "core/saved_access.h"
#include "core/sequence_to_batch.h"
#include "reference/activation.h"
#include "reference/rows.h"

namespace seqparity::reference {

template <class T>
struct GruStep {
  Row<T> previous;  ///< h'
  Row<T> gates;     ///< u, r, c
  Row<T> reset;     ///< r * h'
  Row<T> linear;    ///< h' @ state_weight + state_bias; only with linear_before_reset
};

/// Advances h by one step.
template <class T>
GruStep<T> gru_step(const Gru<T>& layer, Index row, Row<T>& h) {
  const Index width = layer.state_weight.rows();
  GruStep<T> step{h, projected_input(layer, row, 3 * width), Row<T>(width)};
  T* u = step.gates.data();
  T* r = u + width;
  T* c = r + width;

  add_product(u, h.data(), layer.gate_weight);
  for (Index j = 0; j < 2 * width; ++j) u[j] = activate(layer.gate_activation, u[j]);
  for (Index j = 0; j < width; ++j) step.reset[j] = r[j] * h[j];

  if (layer.linear_before_reset) {
    step.linear = read_row(as_row(layer.state_bias), 0, width);
    add_product(step.linear.data(), h.data(), layer.state_weight);
    for (Index j = 0; j < width; ++j) c[j] += r[j] * step.linear[j];
  } else {
    add_product(c, step.reset.data(), layer.state_weight);
  }

  for (Index j = 0; j < width; ++j) {
    c[j] = activate(layer.activation, c[j]);
    h[j] = layer.origin_mode ? u[j] * h[j] + (T(1) - u[j]) * c[j] : (T(1) - u[j]) * h[j] + u[j] * c[j];
  }
  return step;
}

template <class T>
void gru_forward(const Gru<T>& layer, Saved* saved, const Options& /*options*/) {
  const Index width = layer.state_weight.rows();
  const bool keep = saved != nullptr || layer.batch_gate || layer.batch_reset_hidden_prev;
  std::vector<GruStep<T>> steps(keep ? layer.input.rows() : 0);

  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    Row<T> h = read_row(layer.h0, s, width);
    for (Index t = 0; t < layer.offsets[s + 1] - layer.offsets[s]; ++t) {
      const Index row = row_at(layer.offsets, s, t, layer.reverse);
      GruStep<T> step = gru_step(layer, row, h);
      write_row(layer.hidden, row, h);
      if (keep) steps[row] = std::move(step);
    }
    write_row(layer.final_hidden, s, h);
  }

  if (layer.batch_gate || layer.batch_reset_hidden_prev || layer.batch_hidden) {
    const std::vector<Index> rows = sequence_to_batch(layer.offsets, layer.reverse).batch_rows;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      write_row(layer.batch_hidden, i, read_row<T>(layer.hidden, rows[i], width));
      if (!keep) continue;
      write_row(layer.batch_gate, i, steps[rows[i]].gates);
      write_row(layer.batch_reset_hidden_prev, i, steps[rows[i]].reset);
    }
  }
  if (saved != nullptr) SavedAccess::reuse<std::vector<GruStep<T>>>(*saved) = std::move(steps);
}

/// Turns dh, the gradient of this step's h, into that of h'.
template <class T>
void gru_step_backward(const Gru<T>& layer, const GruGradients<T>& grad, Index row, const GruStep<T>& step,
                       Row<T>& dh) {
  const Index width = layer.state_weight.rows();
  const Row<T>& previous = step.previous;
  const T* u = step.gates.data();
  const T* r = u + width;
  const T* c = r + width;
  Row<T> da(3 * width);
  T* du = da.data();
  T* dr = du + width;
  T* dc = dr + width;

  for (Index j = 0; j < width; ++j) {
    const T keep = layer.origin_mode ? u[j] : T(1) - u[j];
    const T take = layer.origin_mode ? T(1) - u[j] : u[j];
    const T difference = layer.origin_mode ? previous[j] - c[j] : c[j] - previous[j];
    du[j] = dh[j] * difference * slope(layer.gate_activation, u[j]);
    dc[j] = dh[j] * take * slope(layer.activation, c[j]);
    dh[j] *= keep;
  }

  Row<T> inner(width, T(0));  // The gradient of `linear`, or else of `reset`.
  if (layer.linear_before_reset) {
    for (Index j = 0; j < width; ++j) {
      dr[j] = dc[j] * step.linear[j] * slope(layer.gate_activation, r[j]);
      inner[j] = dc[j] * r[j];
    }
    add_transposed_product(dh.data(), inner.data(), layer.state_weight);
    add_outer_product(grad.state_weight, previous.data(), inner.data());
    add_to(as_row(grad.state_bias), 0, inner.data());
  } else {
    add_transposed_product(inner.data(), dc, layer.state_weight);
    for (Index j = 0; j < width; ++j) {
      dr[j] = inner[j] * previous[j] * slope(layer.gate_activation, r[j]);
      dh[j] += inner[j] * r[j];
    }
    add_outer_product(grad.state_weight, step.reset.data(), dc);
  }

  add_transposed_product(dh.data(), du, layer.gate_weight);
  add_outer_product(grad.gate_weight, previous.data(), du);
  add_input_gradients(layer, grad, row, da);
}

template <class T>
void gru_backward(const Gru<T>& layer, const Saved& saved, const GruGradients<T>& grad,
                  const Options& /*options*/) {
  const auto& steps = SavedAccess::read<std::vector<GruStep<T>>>(saved);
  clear_unless(grad.accumulate, grad.input, grad.input_weight, grad.gate_weight, grad.state_weight, grad.bias,
               grad.state_bias, grad.h0);
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    Row<T> dh = read_row(grad.final_hidden, s, layer.state_weight.rows());
    for (Index t = layer.offsets[s + 1] - layer.offsets[s] - 1; t >= 0; --t) {
      const Index row = row_at(layer.offsets, s, t, layer.reverse);
      add_from(dh, grad.hidden, row);
      gru_step_backward(layer, grad, row, steps[row], dh);
    }
    add_to(grad.h0, s, dh.data());
  }
}

}  // namespace seqparity::reference
