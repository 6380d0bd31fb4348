#pragma once

#include "optimized/common/gru.h"
#include "optimized/cpu/simd/step.h"

// Each routine copies its arguments, or the compiler would load them again after every store.

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// As for_step(), with the layer's form first. The usual activations get a loop in which they are constants.
template <class T, class Body>
SEQPARITY_FORMULA void for_gru_step(const Step& step, const common::GruForm<StepActivation<T>>& given,
                                    const Body& body) {
  const auto run = [&](const auto form) SEQPARITY_INLINED {
    for_step<T>(step, [&](Index slot, Index row, auto at) SEQPARITY_INLINED { body(form, slot, row, at); });
  };
  if (given.gate.kind == Activation::sigmoid && given.candidate.kind == Activation::tanh) {
    run(common::GruForm<Activation>{Activation::sigmoid, Activation::tanh, given.origin_mode,
                                    given.linear_before_reset});
  } else {
    run(given);
  }
}

template <class T>
void gru_gates(const Step& step, const GruStep<T>& arguments) {
  const GruStep<T> gru = arguments;
  const Index width = step.width;
  for_gru_step(step, *gru.form, [&](const auto& form, Index slot, Index row, auto at) SEQPARITY_INLINED {
    const T* x = gru.input.of(slot, row);
    const T* bias = gru.input.bias;
    const T* sums = gru.gate_sums.row(slot);
    const Pack<T> u = common::gru_gate(form, at.get(x) + at.get(bias), at.get(sums));
    const Pack<T> r = common::gru_gate(form, at.get(x + width) + at.get(bias + width), at.get(sums + width));
    at.set(gru.gates_of(slot, row), u);
    at.set(gru.gates_of(slot, row) + width, r);
    at.set(gru.reset.row(slot), r * at.get(gru.previous.row(slot)));
  });
}

template <class T>
void gru_output(const Step& step, const GruStep<T>& arguments) {
  const GruStep<T> gru = arguments;
  const Index width = step.width;
  for_gru_step(step, *gru.form, [&](const auto& form, Index slot, Index row, auto at) SEQPARITY_INLINED {
    T* gates = gru.gates_of(slot, row);
    const Pack<T> a = at.get(gru.input.of(slot, row) + 2 * width) + at.get(gru.input.bias + 2 * width);
    const Pack<T> r = at.get(gates + width);
    const Pack<T> previous = at.get(gru.previous.row(slot));
    Pack<T> sum = at.get(gru.state_sums.row(slot));
    if (form.linear_before_reset) sum = sum + at.get(gru.state_bias);
    const Pack<T> c = common::gru_candidate(form, a, r, sum);
    const Pack<T> h = common::gru_blend(form, at.get(gates), c, previous);
    at.set(gru.next.row(slot), h);
    at.set(gru.hidden.row(row), h);
    if (!gru.saved) return;
    at.set(gates + 2 * width, c);
    at.set(gates + 3 * width, form.linear_before_reset ? sum : r * previous);
  });
}

template <class T>
void gru_output_backward(const Step& step, const GruStepBackward<T>& arguments) {
  const GruStepBackward<T> gru = arguments;
  const Index width = step.width;
  for_gru_step(step, *gru.form, [&](const auto& form, Index slot, Index row, auto at) SEQPARITY_INLINED {
    const T* saved = gru.saved.row(row);
    T* d_sums = gru.d_sums.row(slot);
    T* d_gates = gru.d_gates.row(row);
    const Pack<T> dh = at.get(gru.carry.row(slot)) + at.get(gru.upstream.row(row));
    const auto d = common::gru_blend_backward(form, at.get(saved), at.get(saved + 2 * width),
                                              at.get(gru.previous.row(row)), dh);
    at.set(gru.carry.row(slot), d.previous);
    at.set(d_sums, d.u);
    at.set(d_gates, d.u);
    at.set(d_gates + 2 * width, d.c);
    if (!form.linear_before_reset) return at.set(d_sums + 2 * width, d.c);

    const Pack<T> r = at.get(saved + width);
    const Pack<T> d_r = common::gru_reset_backward(form, r, at.get(saved + 3 * width), d.c);
    at.set(d_sums + width, d_r);
    at.set(d_gates + width, d_r);
    at.set(d_sums + 2 * width, d.c * r);
    at.set(gru.d_linear.row(row), d.c * r);
  });
}

template <class T>
void gru_reset_backward(const Step& step, const GruStepBackward<T>& arguments) {
  const GruStepBackward<T> gru = arguments;
  const Index width = step.width;
  for_gru_step(step, *gru.form, [&](const auto& form, Index slot, Index row, auto at) SEQPARITY_INLINED {
    const Pack<T> r = at.get(gru.saved.row(row) + width);
    const Pack<T> d_product = at.get(gru.d_reset.row(slot));
    const Pack<T> d_r = common::gru_reset_backward(form, r, at.get(gru.previous.row(row)), d_product);
    at.set(gru.carry.row(slot), mul_add(d_product, r, at.get(gru.carry.row(slot))));
    at.set(gru.d_sums.row(slot) + width, d_r);
    at.set(gru.d_gates.row(row) + width, d_r);
  });
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
