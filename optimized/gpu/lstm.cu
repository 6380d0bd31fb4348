#include "optimized/gpu/layer_input.cuh"
#include "optimized/gpu/layers.h"
#include "optimized/gpu/lstm_gates.cuh"
#include "optimized/gpu/recurrence.cuh"

namespace seqparity::gpu {
namespace {

template <class T>
struct LstmSaved {
  Block gates;
  Block cells;  ///< Only if the layer has no `cell` output.
};

template <class T>
struct LstmForward {
  // Slots 0 and 1 hold h' at even and at odd steps.
  static constexpr int kCell = 2;

  static Outline outline() { return {false, 3, 4, 1, {{0, 4, 0, 1}}}; }

  LstmAttributes<T> attributes;
  GateInputs<T> input;
  const T *h0, *c0;
  T *hidden, *cells, *final_hidden, *final_cell, *saved;

  SEQPARITY_DEVICE void start(const Lane<T>& lane) const {
    const Index i = lane.in_row(lane.sequence);
    hand_over(lane, 0, or_zero(h0, i), or_zero(c0, i));
  }

  SEQPARITY_DEVICE void finish(const Lane<T>& lane, Index step, int /*phase*/, const Quad<T>& sums) const {
    const Index width = lane.width;
    const Index row = lane.row(step);
    const Index first = lane.in_row(row, 4);
    const auto x = get_gates([&](int block) {
      return input.at(first + block * width, block * width + lane.column) + sums.at[block];
    });
    const auto now =
        common::lstm_cell(attributes.form(), x, attributes.peephole(lane.column, width), lane.slot(kCell));
    const T h = common::lstm_hidden(attributes.form(), now.gates.o, now.cell);
    set_gates(now.gates, [&](int block, T gate) { put(saved, first + block * width, gate); });
    hidden[lane.in_row(row)] = h;
    put(cells, lane.in_row(row), now.cell);
    hand_over(lane, step + 1, h, now.cell);
  }

  /// The state that a step starts from. After the last step come the final states.
  SEQPARITY_DEVICE void hand_over(const Lane<T>& lane, Index step, T h, T c) const {
    lane.slot(step % 2) = h;
    lane.slot(kCell) = c;
    if (step < lane.length) return;
    put(final_hidden, lane.in_row(lane.sequence), h);
    put(final_cell, lane.in_row(lane.sequence), c);
  }
};

template <class T>
struct LstmBackward {
  // Slots 0 to 3 hold the gate gradients at even steps, and 4 to 7 at odd ones.
  static constexpr int kCellCarry = 8;

  static Outline outline() { return {true, 9, 4, 1, {{0, 4, 0, 4}}}; }

  LstmAttributes<T> attributes;
  const T *saved, *hidden, *cells, *h0, *c0;
  const T *upstream_hidden, *upstream_cell, *upstream_final_hidden, *upstream_final_cell;
  GateGradients<T> d_gates;
  T *d_h0, *d_c0;
  T *previous_hidden, *previous_cells;  ///< By row, for the parameter gradients; optional.

  SEQPARITY_DEVICE void start(const Lane<T>& lane) const {
    const Index i = lane.in_row(lane.sequence);
    enter(lane, lane.length - 1, or_zero(upstream_final_hidden, i), or_zero(upstream_final_cell, i));
  }

  SEQPARITY_DEVICE void finish(const Lane<T>& lane, Index step, int /*phase*/, const Quad<T>& sums) const {
    enter(lane, step - 1, sums.at[0] + sums.at[1] + sums.at[2] + sums.at[3], lane.slot(kCellCarry));
  }

  /// All of a step but its product. Before step 0 come h0 and c0.
  SEQPARITY_DEVICE void enter(const Lane<T>& lane, Index step, T dh, T dc) const {
    if (step < 0) {
      put(d_h0, lane.in_row(lane.sequence), dh, d_gates.accumulate != 0);
      put(d_c0, lane.in_row(lane.sequence), dc, d_gates.accumulate != 0);
      return;
    }
    const Index width = lane.width;
    const Index i = lane.in_row(lane.row(step));
    const Index first = lane.in_row(lane.row(step), 4);
    const T h_before = lane.before(step, hidden, h0);
    const common::LstmCell<T> cell{get_gates([&](int block) { return saved[first + block * width]; }),
                                   lane.before(step, cells, c0), cells[i]};
    const auto d =
        common::lstm_cell_backward(attributes.form(), cell, attributes.peephole(lane.column, width),
                                   dh + or_zero(upstream_hidden, i), dc + or_zero(upstream_cell, i));
    lane.slot(kCellCarry) = d.previous;
    set_gates(d.x, [&](int block, T gradient) {
      lane.slot(step % 2 * 4 + block) = gradient;
      d_gates.set(first + block * width, gradient);
    });
    put(previous_hidden, i, h_before);
    put(previous_cells, i, cell.previous);
  }
};

template <class T>
void lstm_forward(Queue& queue, const Lstm<T>& layer, Saved* saved) {
  T* gates = nullptr;
  T* cells = layer.cell.data();
  if (saved != nullptr) {
    LstmSaved<T>& state = SavedAccess::reuse<LstmSaved<T>>(*saved);
    gates = queue.reserve<T>(state.gates, 4 * layer.hidden.size());
    if (!layer.cell) cells = queue.reserve<T>(state.cells, layer.hidden.size());
  }
  const Plan<T> plan =
      make_plan<T>(queue, LstmForward<T>::outline(), layer.offsets, layer.reverse, {layer.weight});
  run_recurrence(queue, plan,
                 LstmForward<T>{.attributes = LstmAttributes<T>(layer),
                                .input = gate_inputs(queue, layer),
                                .h0 = layer.h0.data(),
                                .c0 = layer.c0.data(),
                                .hidden = layer.hidden.data(),
                                .cells = cells,
                                .final_hidden = layer.final_hidden.data(),
                                .final_cell = layer.final_cell.data(),
                                .saved = gates});
}

template <class T>
void lstm_backward(Queue& queue, const Lstm<T>& layer, const Saved& saved, const LstmGradients<T>& grad) {
  const LstmSaved<T>& kept = SavedAccess::read<LstmSaved<T>>(saved);
  const Index rows = layer.hidden.rows();
  const Plan<T> plan =
      make_plan<T>(queue, LstmBackward<T>::outline(), layer.offsets, layer.reverse, {layer.weight});
  const LstmBackward<T> program{
      .attributes = LstmAttributes<T>(layer),
      .saved = static_cast<const T*>(kept.gates.data()),
      .hidden = layer.hidden.data(),
      .cells = layer.cell ? layer.cell.data() : static_cast<const T*>(kept.cells.data()),
      .h0 = layer.h0.data(),
      .c0 = layer.c0.data(),
      .upstream_hidden = grad.hidden.data(),
      .upstream_cell = grad.cell.data(),
      .upstream_final_hidden = grad.final_hidden.data(),
      .upstream_final_cell = grad.final_cell.data(),
      .d_gates = gate_gradients(queue, layer, grad, 4),
      .d_h0 = grad.h0.data(),
      .d_c0 = grad.c0.data(),
      .previous_hidden = grad.weight ? queue.scratch<T>(layer.hidden.size()) : nullptr,
      .previous_cells = grad.peephole ? queue.scratch<T>(layer.hidden.size()) : nullptr};
  run_recurrence(queue, plan, program);

  const Operand<T> d_gates = program.d_gates.operand();
  sum_outer_products<T>(queue, rows, {program.previous_hidden, plan.width}, d_gates, grad.weight,
                        grad.accumulate);
  sum_peephole<T>(queue, rows, d_gates, program.previous_cells, program.cells, grad.peephole,
                  grad.accumulate);
  finish_input_gradients(queue, layer, grad, program.d_gates);
}

}  // namespace

template <class T>
Enqueue<Lstm<T>> enqueue_lstm() {
  return {lstm_forward<T>, lstm_backward<T>};
}

template Enqueue<Lstm<float>> enqueue_lstm();
template Enqueue<Lstm<double>> enqueue_lstm();

}  // namespace seqparity::gpu
