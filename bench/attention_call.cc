// The `cpu` kernel of the gated delta rule as a C function, for attention_worker.py.

#include <array>
#include <cstdio>
#include <exception>

#include "optimized/cpu/cpu.h"

using seqparity::Index;

/// One sequence. The worker passes it as twelve 64-bit words.
struct AttentionCall {
  Index steps, heads, key_width, value_width, threads;
  const float *query, *key, *value, *decay, *beta;
  float *state, *output;
};

/// The public call with its validation, and the state in place. Gives 0, or else prints why it failed.
extern "C" [[gnu::visibility("default")]] int gated_delta_rule(const AttentionCall* call) try {
  const Index steps = call->steps, heads = call->heads;
  const Index keys = heads * call->key_width, values = heads * call->value_width;
  const std::array<Index, 2> offsets = {0, steps};
  const seqparity::Matrix<float> state(call->state, 1, keys * call->value_width);
  const seqparity::LinearAttention<float> layer = {.offsets = offsets,
                                                   .key = {call->key, steps, keys},
                                                   .query = {call->query, steps, keys},
                                                   .value = {call->value, steps, values},
                                                   .decay = {call->decay, steps, heads},
                                                   .beta = {call->beta, steps, heads},
                                                   .initial_state = state,
                                                   .key_heads = static_cast<int>(heads),
                                                   .output = {call->output, steps, values},
                                                   .final_state = state};
  forward(seqparity::cpu::kernels<float>(), layer, nullptr, {.threads = static_cast<int>(call->threads)});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
