/* ggml's ggml_gated_delta_net on the CPU, as a plug-in. Its axes are fla's, but it stores a state V by K. */

#include <ggml-cpu.h>
#include <ggml.h>
#include <seqparity/plugin.h>
#include <stdio.h>
#include <string.h>

static void transpose_each(float* to, const float* from, int64_t count, int64_t width) {
  for (int64_t at = 0; at < count * width * width; ++at)
    to[at] = from[at - at % (width * width) + at % width * width + at / width % width];
}

static struct ggml_tensor* copy_of(struct ggml_context* context, const DLTensor* given) {
  const int64_t* shape = given->shape;
  struct ggml_tensor* tensor = ggml_new_tensor_4d(context, GGML_TYPE_F32, given->ndim == 4 ? shape[3] : 1,
                                                  shape[2], shape[1], shape[0]);
  memcpy(tensor->data, given->data, ggml_nbytes(tensor));
  return tensor;
}

static const char* forward(SeqparityCall* call) {
  const int64_t* shape = call->tensor(call, "v")->shape;
  const int64_t sequences = shape[0], heads = shape[2], width = shape[3];
  const int64_t outputs = sequences * shape[1] * heads * width, states = sequences * heads * width * width;
  struct ggml_context* context = ggml_init(
      (struct ggml_init_params){.mem_size = (1 << 20) + (6 * outputs + 2 * states) * sizeof(float)});
  if (context == NULL) return "ggml_init failed";

  const char* names[] = {"q", "k", "v", "g", "beta"};
  struct ggml_tensor* inputs[5];
  for (int i = 0; i < 5; ++i) inputs[i] = copy_of(context, call->tensor(call, names[i]));
  struct ggml_tensor* state = ggml_new_tensor_3d(context, GGML_TYPE_F32, heads * width * width, 1, sequences);
  transpose_each(state->data, seqparity_data(call, "initial_state"), sequences * heads, width);

  struct ggml_tensor* result =
      ggml_gated_delta_net(context, inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], state);
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, result);
  const enum ggml_status status = ggml_graph_compute_with_ctx(context, graph, (int)call->threads);
  memcpy(seqparity_data(call, "o"), result->data, outputs * sizeof(float));
  transpose_each(seqparity_data(call, "final_state"), (float*)result->data + outputs, sequences * heads,
                 width);
  ggml_free(context);
  return status == GGML_STATUS_SUCCESS ? NULL : ggml_status_to_string(status);
}

const SeqparityPlugin* seqparity_plugin(void) {
  /* ggml gives value head h the key head h % H, on purpose, so its groups are not those of the layer. */
  static const SeqparityKernel kernel = {
      .layer = "linear_attention",
      .tensors = "q k v g beta initial_state o final_state",
      .limits = "equal_widths=true values_per_key=1 decay_per_key=any empty_sequences=false",
      .forward = forward};
  static char version[64];
  static const SeqparityPlugin plugin = {.abi = SEQPARITY_ABI,
                                         .kernels = &kernel,
                                         .kernel_count = 1,
                                         .convention = "fla",
                                         .layout = "batch_major",
                                         .code_path = version};
  snprintf(version, sizeof version, "ggml %s", ggml_version());
  return &plugin;
}
