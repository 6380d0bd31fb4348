#include "optimized/common/gru.h"
#include "optimized/gpu/layer_input.cuh"
#include "optimized/gpu/layers.h"
#include "optimized/gpu/recurrence.cuh"

namespace seqparity::gpu {
namespace {

/// By row: u, r, c, and r * h' or, with linear_before_reset, the sum that r multiplies.
template <class T>
struct GruSaved {
  Block rows;
};

/// common::GruForm without padding.
struct GruAttributes {
  Activation gate, candidate;
  int origin_mode, linear_before_reset;

  template <class T>
  explicit GruAttributes(const Gru<T>& layer)
      : gate(layer.gate_activation),
        candidate(layer.activation),
        origin_mode(layer.origin_mode),
        linear_before_reset(layer.linear_before_reset) {}

  SEQPARITY_DEVICE common::GruForm<Activation> form() const {
    return {gate, candidate, origin_mode != 0, linear_before_reset != 0};
  }
};

template <class T>
struct GruForward {
  // Slots 0 and 1 hold h' at even and at odd steps. The blocks of the weights are u, r and c.
  static constexpr int kResetHidden = 2;
  static constexpr int kUpdate = 3;

  static Outline outline(bool linear) {
    return linear ? Outline{false, 2, 3, 1, {{0, 3, 0, 1}}}
                  : Outline{false, 4, 3, 2, {{0, 2, 0, 1}, {2, 1, kResetHidden, kResetHidden}}};
  }

  GruAttributes attributes;
  GateInputs<T> input;
  const T *state_bias, *h0;
  T *hidden, *final_hidden, *saved;
  const Index* batch_offsets;  ///< Only if one of the following is wanted.
  T *batch_gate, *batch_reset_hidden_prev, *batch_hidden;

  SEQPARITY_DEVICE void start(const Lane<T>& lane) const {
    const T h = or_zero(h0, lane.in_row(lane.sequence));
    lane.slot(0) = h;
    if (lane.length == 0) put(final_hidden, lane.in_row(lane.sequence), h);
  }

  SEQPARITY_DEVICE void finish(const Lane<T>& lane, Index step, int phase, const Quad<T>& sums) const {
    const common::GruForm<Activation> form = attributes.form();
    const bool linear = form.linear_before_reset;
    const Index width = lane.width;
    const Index row = lane.row(step);
    const Index batch_row = batch_offsets != nullptr ? batch_offsets[step] + lane.rank : 0;
    const auto a = [&](int block) {
      return input.at(lane.in_row(row, 3) + block * width, block * width + lane.column);
    };
    const auto keep = [&](int block, T gate) {
      put(saved, lane.in_row(row, 4) + block * width, gate);
      put(batch_gate, lane.in_row(batch_row, 3) + block * width, gate);
    };

    const T previous = lane.slot(step % 2);
    const T a_c = a(2);
    T u = 0, r = 0, sum = 0;
    if (phase == 0) {
      const T a_u = a(0), a_r = a(1);
      if (linear) sum = sums.at[2] + or_zero(state_bias, lane.column);
      u = common::gru_gate(form, a_u, sums.at[0]);
      r = common::gru_gate(form, a_r, sums.at[1]);
      keep(0, u);
      keep(1, r);
      put(saved, lane.in_row(row, 4) + 3 * width, linear ? sum : r * previous);
      put(batch_reset_hidden_prev, lane.in_row(batch_row), r * previous);
      if (!linear) {
        lane.slot(kResetHidden) = r * previous;
        lane.slot(kUpdate) = u;
        return;
      }
    } else {
      u = lane.slot(kUpdate);
      sum = sums.at[0];
    }
    const T c = common::gru_candidate(form, a_c, r, sum);
    const T h = common::gru_blend(form, u, c, previous);
    keep(2, c);
    lane.slot(1 - step % 2) = h;
    hidden[lane.in_row(row)] = h;
    put(batch_hidden, lane.in_row(batch_row), h);
    if (step + 1 == lane.length) put(final_hidden, lane.in_row(lane.sequence), h);
  }
};

template <class T>
struct GruBackward {
  // Slots 0 to 2 hold the gradients of the products with state_weight, u's block and r's block at even steps,
  // and 3 to 5 at odd ones. That is also the order of the weights' blocks, and of adding their chains.
  static constexpr int kCarry = 6;

  static Outline outline(bool linear) {
    return linear ? Outline{true, 7, 3, 1, {{0, 3, 0, 3}}}
                  : Outline{true, 7, 3, 2, {{0, 1, 0, 3}, {1, 2, 1, 4}}};
  }

  GruAttributes attributes;
  const T *saved, *hidden, *h0, *upstream, *upstream_final;
  GateGradients<T> d_gates;
  T* d_h0;
  T* previous_rows;  ///< h' by row, for the weight gradients; optional.
  T* d_linear;       ///< By row, with linear_before_reset: the gradient of the sum that r multiplies.

  SEQPARITY_DEVICE void start(const Lane<T>& lane) const {
    enter(lane, lane.length - 1, or_zero(upstream_final, lane.in_row(lane.sequence)));
  }

  SEQPARITY_DEVICE void finish(const Lane<T>& lane, Index step, int phase, const Quad<T>& sums) const {
    const common::GruForm<Activation> form = attributes.form();
    const T carry = lane.slot(kCarry);
    if (form.linear_before_reset || phase == 1) {
      return enter(lane, step - 1, carry + sums.at[0] + sums.at[1] + sums.at[2]);
    }
    const T r = saved[lane.in_row(lane.row(step), 4) + lane.width];
    set_reset(lane, step, common::gru_reset_backward(form, r, lane.before(step, hidden, h0), sums.at[0]));
    lane.slot(kCarry) = common::mul_add(sums.at[0], r, carry);
  }

  /// All of a step that needs no product. Before step 0 comes h0.
  SEQPARITY_DEVICE void enter(const Lane<T>& lane, Index step, T carry) const {
    if (step < 0) return put(d_h0, lane.in_row(lane.sequence), carry, d_gates.accumulate != 0);
    const common::GruForm<Activation> form = attributes.form();
    const Index row = lane.row(step);
    const Quad<T> kept = gather_chains(saved + lane.in_row(row, 4), lane.width, 4);
    const T previous = lane.before(step, hidden, h0);
    const auto d = common::gru_blend_backward(form, kept.at[0], kept.at[2], previous,
                                              carry + or_zero(upstream, lane.in_row(row)));
    const T d_product = form.linear_before_reset ? d.c * kept.at[1] : d.c;
    lane.slot(kCarry) = d.previous;
    lane.slot(step % 2 * 3) = d_product;
    lane.slot(step % 2 * 3 + 1) = d.u;
    d_gates.set(lane.in_row(row, 3), d.u);
    d_gates.set(lane.in_row(row, 3) + 2 * lane.width, d.c);
    put(previous_rows, lane.in_row(row), previous);
    put(d_linear, lane.in_row(row), d_product);
    if (form.linear_before_reset) {
      set_reset(lane, step, common::gru_reset_backward(form, kept.at[1], kept.at[3], d.c));
    }
  }

  SEQPARITY_DEVICE void set_reset(const Lane<T>& lane, Index step, T d_r) const {
    lane.slot(step % 2 * 3 + 2) = d_r;
    d_gates.set(lane.in_row(lane.row(step), 3) + lane.width, d_r);
  }
};

template <class T>
void gru_forward(Queue& queue, const Gru<T>& layer, Saved* saved) {
  const Plan<T> plan = make_plan<T>(queue, GruForward<T>::outline(layer.linear_before_reset), layer.offsets,
                                    layer.reverse, {layer.gate_weight, layer.state_weight});
  const bool by_batch = layer.batch_gate || layer.batch_reset_hidden_prev || layer.batch_hidden;
  T* kept = saved ? queue.reserve<T>(SavedAccess::reuse<GruSaved<T>>(*saved).rows, 4 * layer.hidden.size())
                  : nullptr;
  run_recurrence(queue, plan,
                 GruForward<T>{.attributes = GruAttributes(layer),
                               .input = gate_inputs(queue, layer),
                               .state_bias = layer.state_bias.data(),
                               .h0 = layer.h0.data(),
                               .hidden = layer.hidden.data(),
                               .final_hidden = layer.final_hidden.data(),
                               .saved = kept,
                               .batch_offsets = by_batch ? queue.upload(queue.layout.batch_offsets) : nullptr,
                               .batch_gate = layer.batch_gate.data(),
                               .batch_reset_hidden_prev = layer.batch_reset_hidden_prev.data(),
                               .batch_hidden = layer.batch_hidden.data()});
}

template <class T>
void gru_backward(Queue& queue, const Gru<T>& layer, const Saved& saved, const GruGradients<T>& grad) {
  const auto* kept = static_cast<const T*>(SavedAccess::read<GruSaved<T>>(saved).rows.data());
  const Index rows = layer.hidden.rows();
  const Index width = layer.hidden.columns();
  const bool linear = layer.linear_before_reset;
  const Plan<T> plan = make_plan<T>(queue, GruBackward<T>::outline(linear), layer.offsets, layer.reverse,
                                    {layer.state_weight, layer.gate_weight});
  const GruBackward<T> program{
      .attributes = GruAttributes(layer),
      .saved = kept,
      .hidden = layer.hidden.data(),
      .h0 = layer.h0.data(),
      .upstream = grad.hidden.data(),
      .upstream_final = grad.final_hidden.data(),
      .d_gates = gate_gradients(queue, layer, grad, 3),
      .d_h0 = grad.h0.data(),
      .previous_rows = grad.gate_weight || grad.state_weight ? queue.scratch<T>(rows * width) : nullptr,
      .d_linear = linear ? queue.scratch<T>(rows * width) : nullptr};
  run_recurrence(queue, plan, program);

  const Operand<T> previous{program.previous_rows, width};
  const Operand<T> d_gates = program.d_gates.operand();
  const Operand<T> d_product = linear ? Operand<T>{program.d_linear, width} : d_gates.from_column(2 * width);
  sum_outer_products(queue, rows, previous, d_gates, grad.gate_weight, grad.accumulate);
  sum_outer_products(queue, rows, linear ? previous : Operand<T>{kept, 4 * width}.from_column(3 * width),
                     d_product, grad.state_weight, grad.accumulate);
  sum_rows(queue, rows, d_product, {}, grad.state_bias, grad.accumulate);
  finish_input_gradients(queue, layer, grad, program.d_gates);
}

}  // namespace

template <class T>
Enqueue<Gru<T>> enqueue_gru() {
  return {gru_forward<T>, gru_backward<T>};
}

template Enqueue<Gru<float>> enqueue_gru();
template Enqueue<Gru<double>> enqueue_gru();

}  // namespace seqparity::gpu
