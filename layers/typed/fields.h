#pragma once

#include <array>
#include <string_view>

#include "core/layers.h"
#include "layers/all.h"

// Ties the fields of the typed structs to the names in the descriptions: fields() calls visit(name, field).

namespace seqparity {

template <class T, class Visitor>
const Layer& fields(Gru<T>& layer, const Visitor& visit) {
  visit("offsets", layer.offsets);
  visit("input", layer.input);
  visit("input_weight", layer.input_weight);
  visit("gate_weight", layer.gate_weight);
  visit("state_weight", layer.state_weight);
  visit("bias", layer.bias);
  visit("state_bias", layer.state_bias);
  visit("h0", layer.h0);
  visit("reverse", layer.reverse);
  visit("origin_mode", layer.origin_mode);
  visit("linear_before_reset", layer.linear_before_reset);
  visit("gate_activation", layer.gate_activation);
  visit("activation", layer.activation);
  visit("hidden", layer.hidden);
  visit("final_hidden", layer.final_hidden);
  visit("batch_gate", layer.batch_gate);
  visit("batch_reset_hidden_prev", layer.batch_reset_hidden_prev);
  visit("batch_hidden", layer.batch_hidden);
  visit("gate_activation_alpha", layer.gate_activation_alpha);
  visit("gate_activation_beta", layer.gate_activation_beta);
  visit("activation_alpha", layer.activation_alpha);
  visit("activation_beta", layer.activation_beta);
  return gru_layer();
}

template <class T, class Visitor>
void fields(GruGradients<T>& gradients, const Visitor& visit) {
  visit("grad_hidden", gradients.hidden);
  visit("grad_final_hidden", gradients.final_hidden);
  visit("grad_input", gradients.input);
  visit("grad_input_weight", gradients.input_weight);
  visit("grad_gate_weight", gradients.gate_weight);
  visit("grad_state_weight", gradients.state_weight);
  visit("grad_bias", gradients.bias);
  visit("grad_state_bias", gradients.state_bias);
  visit("grad_h0", gradients.h0);
}

template <class T, class Visitor>
const Layer& fields(GatedRecurrent<T>& layer, const Visitor& visit) {
  visit("offsets", layer.offsets);
  visit("input", layer.input);
  visit("weight", layer.weight);
  visit("bias", layer.bias);
  visit("state", layer.state);
  visit("reverse", layer.reverse);
  visit("schedule", layer.schedule);
  visit("gate_activation", layer.gate_activation);
  visit("activation", layer.activation);
  visit("hidden", layer.hidden);
  visit("final_state", layer.final_state);
  return gated_recurrent_layer();
}

template <class T, class Visitor>
void fields(GatedRecurrentGradients<T>& gradients, const Visitor& visit) {
  visit("grad_hidden", gradients.hidden);
  visit("grad_input", gradients.input);
  visit("grad_weight", gradients.weight);
  visit("grad_bias", gradients.bias);
}

template <class T, class Visitor>
const Layer& fields(Lstm<T>& layer, const Visitor& visit) {
  visit("offsets", layer.offsets);
  visit("input", layer.input);
  visit("input_weight", layer.input_weight);
  visit("weight", layer.weight);
  visit("bias", layer.bias);
  visit("peephole", layer.peephole);
  visit("h0", layer.h0);
  visit("c0", layer.c0);
  visit("reverse", layer.reverse);
  visit("gate_activation", layer.gate_activation);
  visit("activation", layer.activation);
  visit("state_activation", layer.state_activation);
  visit("hidden", layer.hidden);
  visit("cell", layer.cell);
  visit("final_hidden", layer.final_hidden);
  visit("final_cell", layer.final_cell);
  visit("projection_weight", layer.projection_weight);
  visit("gate_activation_alpha", layer.gate_activation_alpha);
  visit("gate_activation_beta", layer.gate_activation_beta);
  visit("activation_alpha", layer.activation_alpha);
  visit("activation_beta", layer.activation_beta);
  visit("state_activation_alpha", layer.state_activation_alpha);
  visit("state_activation_beta", layer.state_activation_beta);
  return lstm_layer();
}

template <class T, class Visitor>
void fields(LstmGradients<T>& gradients, const Visitor& visit) {
  visit("grad_hidden", gradients.hidden);
  visit("grad_cell", gradients.cell);
  visit("grad_final_hidden", gradients.final_hidden);
  visit("grad_final_cell", gradients.final_cell);
  visit("grad_input", gradients.input);
  visit("grad_input_weight", gradients.input_weight);
  visit("grad_weight", gradients.weight);
  visit("grad_bias", gradients.bias);
  visit("grad_peephole", gradients.peephole);
  visit("grad_h0", gradients.h0);
  visit("grad_c0", gradients.c0);
  visit("grad_projection_weight", gradients.projection_weight);
}

template <class T, class Visitor>
const Layer& fields(Rnn<T>& layer, const Visitor& visit) {
  visit("offsets", layer.offsets);
  visit("input", layer.input);
  visit("input_weight", layer.input_weight);
  visit("weight", layer.weight);
  visit("bias", layer.bias);
  visit("h0", layer.h0);
  visit("reverse", layer.reverse);
  visit("activation", layer.activation);
  visit("activation_alpha", layer.activation_alpha);
  visit("activation_beta", layer.activation_beta);
  visit("hidden", layer.hidden);
  visit("final_hidden", layer.final_hidden);
  return rnn_layer();
}

template <class T, class Visitor>
void fields(RnnGradients<T>& gradients, const Visitor& visit) {
  visit("grad_hidden", gradients.hidden);
  visit("grad_final_hidden", gradients.final_hidden);
  visit("grad_input", gradients.input);
  visit("grad_input_weight", gradients.input_weight);
  visit("grad_weight", gradients.weight);
  visit("grad_bias", gradients.bias);
  visit("grad_h0", gradients.h0);
}

template <class T, class Visitor>
const Layer& fields(LstmStep<T>& layer, const Visitor& visit) {
  visit("input", layer.input);
  visit("c0", layer.c0);
  visit("peephole", layer.peephole);
  visit("gate_activation", layer.gate_activation);
  visit("activation", layer.activation);
  visit("state_activation", layer.state_activation);
  visit("hidden", layer.hidden);
  visit("cell", layer.cell);
  return lstm_step_layer();
}

template <class T, class Visitor>
void fields(LstmStepGradients<T>& gradients, const Visitor& visit) {
  visit("grad_hidden", gradients.hidden);
  visit("grad_cell", gradients.cell);
  visit("grad_input", gradients.input);
  visit("grad_c0", gradients.c0);
  visit("grad_peephole", gradients.peephole);
}

template <class T, class Visitor>
const Layer& fields(SeqConcat<T>& layer, const Visitor& visit) {
  visit("left", layer.left);
  visit("left_offsets", layer.left_offsets);
  visit("right", layer.right);
  visit("right_offsets", layer.right_offsets);
  visit("bias", layer.bias);
  visit("activation", layer.activation);
  visit("output", layer.output);
  visit("output_offsets", layer.output_offsets);
  return seq_concat_layer();
}

template <class T, class Visitor>
void fields(SeqConcatGradients<T>& gradients, const Visitor& visit) {
  visit("grad_output", gradients.output);
  visit("grad_left", gradients.left);
  visit("grad_right", gradients.right);
  visit("grad_bias", gradients.bias);
}

template <class T, class Visitor>
const Layer& fields(OuterProduct<T>& layer, const Visitor& visit) {
  visit("left", layer.left);
  visit("right", layer.right);
  visit("output", layer.output);
  return outer_product_layer();
}

template <class T, class Visitor>
void fields(OuterProductGradients<T>& gradients, const Visitor& visit) {
  visit("grad_output", gradients.output);
  visit("grad_left", gradients.left);
  visit("grad_right", gradients.right);
}

template <class T, class Visitor>
const Layer& fields(LinearAttention<T>& layer, const Visitor& visit) {
  visit("offsets", layer.offsets);
  visit("key", layer.key);
  visit("query", layer.query);
  visit("value", layer.value);
  visit("decay", layer.decay);
  visit("beta", layer.beta);
  visit("initial_state", layer.initial_state);
  visit("key_heads", layer.key_heads);
  visit("values_per_key", layer.values_per_key);
  visit("queries_per_key", layer.queries_per_key);
  visit("decay_per_key", layer.decay_per_key);
  visit("normalize", layer.normalize);
  visit("scale", layer.scale);
  visit("epsilon", layer.epsilon);
  visit("output", layer.output);
  visit("final_state", layer.final_state);
  return linear_attention_layer();
}

template <class T, class Visitor>
void fields(LinearAttentionGradients<T>& gradients, const Visitor& visit) {
  visit("grad_output", gradients.output);
  visit("grad_final_state", gradients.final_state);
  visit("grad_key", gradients.key);
  visit("grad_query", gradients.query);
  visit("grad_value", gradients.value);
  visit("grad_decay", gradients.decay);
  visit("grad_beta", gradients.beta);
  visit("grad_initial_state", gradients.initial_state);
}

/// The input and the output that may be the very same memory in inference. Every kernel of the layer must
/// allow it.
template <class Struct>
inline constexpr std::array<std::string_view, 2> kInPlace = {};
template <class T>
inline constexpr std::array<std::string_view, 2> kInPlace<LinearAttention<T>> = {"initial_state",
                                                                                 "final_state"};

/// Calls `use` with an empty struct of the type that `layer` describes, if it has one.
template <class T, class Function>
void with_struct_of(const Layer& layer, const Function& use) {
  const auto use_if_described = [&](auto arguments) {
    if (&fields(arguments, [](const char*, auto&) {}) == &layer) use(arguments);
  };
  use_if_described(Gru<T>());
  use_if_described(GatedRecurrent<T>());
  use_if_described(Lstm<T>());
  use_if_described(Rnn<T>());
  use_if_described(LstmStep<T>());
  use_if_described(SeqConcat<T>());
  use_if_described(OuterProduct<T>());
  use_if_described(LinearAttention<T>());
}

}  // namespace seqparity
