#pragma once

#include "optimized/common/activation.h"

// One element of lstm_step, which is also one step of lstm after its matrix product.

namespace seqparity::common {

template <class V>
struct LstmGates {
  V g, i, f, o;
};

template <class V>
struct Peephole {
  V i, f, o;
};

template <class V>
struct LstmCell {
  LstmGates<V> gates;  ///< After their activations.
  V previous;          ///< c'
  V cell;
};

/// i, f or o, with the cell that its peephole sees.
template <class V, class A>
SEQPARITY_FORMULA V lstm_gate(const LstmForm<A>& form, V x, V peephole, V cell) {
  return activate(form.gate, form.peephole ? mul_add(peephole, cell, x) : x);
}

template <class V, class A>
SEQPARITY_FORMULA LstmCell<V> lstm_cell(const LstmForm<A>& form, const LstmGates<V>& x, const Peephole<V>& p,
                                        V previous) {
  const V g = activate(form.input, x.g);
  const V i = lstm_gate(form, x.i, p.i, previous);
  const V f = lstm_gate(form, x.f, p.f, previous);
  const V cell = mul_add(g, i, f * previous);
  const V o = lstm_gate(form, x.o, p.o, cell);
  return {{g, i, f, o}, previous, cell};
}

template <class V, class A>
SEQPARITY_FORMULA V lstm_hidden(const LstmForm<A>& form, V o, V cell) {
  return o * activate(form.state, cell);
}

template <class V>
struct LstmCellGradients {
  LstmGates<V> x;
  V previous;
};

/// `dh` and `dc` are the gradients that reach the hidden output and the cell from outside this step.
template <class V, class A>
SEQPARITY_FORMULA LstmCellGradients<V> lstm_cell_backward(const LstmForm<A>& form, const LstmCell<V>& step,
                                                          const Peephole<V>& p, V dh, V dc) {
  const LstmGates<V>& y = step.gates;
  const V squashed = activate(form.state, step.cell);
  const V d_o = dh * squashed * slope(form.gate, y.o);
  dc = mul_add(dh * y.o, slope(form.state, squashed), dc);
  if (form.peephole) dc = mul_add(d_o, p.o, dc);

  const V d_g = dc * y.i * slope(form.input, y.g);
  const V d_i = dc * y.g * slope(form.gate, y.i);
  const V d_f = dc * step.previous * slope(form.gate, y.f);
  dc = dc * y.f;
  if (form.peephole) dc = mul_add(d_f, p.f, mul_add(d_i, p.i, dc));
  return {{d_g, d_i, d_f, d_o}, dc};
}

}  // namespace seqparity::common
