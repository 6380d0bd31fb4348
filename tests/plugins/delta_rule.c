/* The gated delta rule in bfloat16, in the fla convention. tests/python builds it, with and without a fault.
 */

#include <math.h>
#include <seqparity/plugin.h>
#include <string.h>

#ifndef KEY_HEAD
#define KEY_HEAD(h, heads, group) ((h) / (group))
#endif

static float widened(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint16_t rounded(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static const char* forward(SeqparityCall* call) {
  const int64_t heads = call->tensor(call, "k")->shape[2];
  const int64_t* shape = call->tensor(call, "final_state")->shape;
  const int64_t states = shape[1], rows = shape[2], columns = shape[3];
  const int64_t* ends = seqparity_data(call, "cu_seqlens");
  const uint16_t *q = seqparity_data(call, "q"), *k = seqparity_data(call, "k"),
                 *v = seqparity_data(call, "v");
  const float *g = seqparity_data(call, "g"), *beta = seqparity_data(call, "beta");
  uint16_t* o = seqparity_data(call, "o");
  float* state = seqparity_data(call, "final_state");
  if (strcmp(call->attribute(call, "use_qk_l2norm_in_kernel"), "false") != 0) return "it does not normalise";

  memcpy(state, seqparity_data(call, "initial_state"), shape[0] * states * rows * columns * sizeof(float));
  for (int64_t n = 0; n < shape[0] * states; ++n, state += rows * columns) {
    for (int64_t t = ends[n / states]; t < ends[n / states + 1]; ++t) {
      const int64_t at = t * states + n % states;
      const int64_t key = (t * heads + KEY_HEAD(n % states, heads, states / heads)) * rows;
      for (int64_t j = 0; j < columns; ++j) {
        float read = 0, output = 0;
        for (int64_t i = 0; i < rows; ++i)
          read += widened(k[key + i]) * (state[i * columns + j] *= expf(g[at]));
        const float written = beta[at] * (widened(v[at * columns + j]) - read);
        for (int64_t i = 0; i < rows; ++i)
          output += widened(q[key + i]) * (state[i * columns + j] += widened(k[key + i]) * written);
        o[at * columns + j] = rounded(output / sqrtf((float)rows));
      }
    }
  }
  return NULL;
}

const SeqparityPlugin* seqparity_plugin(void) {
  static const SeqparityKernel kernel = {.layer = "linear_attention",
                                         .dtype = "bfloat16",
                                         .tensors = "cu_seqlens q k v g beta initial_state o final_state",
                                         .limits = "max_width=8 max_steps=12 max_sequences=4",
                                         .forward = forward};
  static const SeqparityPlugin plugin = {
      .abi = SEQPARITY_ABI, .kernels = &kernel, .kernel_count = 1, .convention = "fla"};
  return &plugin;
}
