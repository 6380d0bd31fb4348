/* The interface between seqparity and a kernel in a shared library. docs/plugins.md is the guide.
 *
 * It is C99 and C++, and there is nothing to link. A plug-in built with this header works with every later
 * seqparity: structs only ever grow at their ends, and a new field that is zero means what its absence meant.
 * So leave all that you do not set zero, as a designated initialiser does. All strings end in NUL. */

#ifndef SEQPARITY_PLUGIN_H
#define SEQPARITY_PLUGIN_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, modernize-use-nullptr): this is C. */

#define SEQPARITY_PLUGIN_VERSION 1

/* One call. It and all that it points to belong to seqparity, and last until the call returns. Only the
 * tensors' memory lasts longer: backward gets forward's tensors at the same addresses. */
typedef struct SeqparityCall {
  uint64_t size;      /* Of this struct in the seqparity that runs. Check it before reading a later field. */
  const char* layer;  /* As in SeqparityKernel. */
  int64_t training;   /* Not 0 if backward may follow, any number of times. */
  int64_t accumulate; /* Not 0 if gradients are added to their buffers. Otherwise they are overwritten. */
  int64_t threads;    /* The most that the call may use. */

  /* NULL if the call has none of that name. Tensors are row-major and contiguous, with strides given and a
   * byte_offset of 0. Offsets and lengths are int64, and always in host memory. Forward must fill every
   * output, and backward the gradient of every input, that it is given; all else is read-only. */
  const DLTensor* (*tensor)(const struct SeqparityCall* call, const char* name);
  /* Such as "true", "tanh", "0.25" or, for a number that is not set, "none". NULL if the layer has no such
   * attribute, or it is an extra one that `limits` does not name. */
  const char* (*attribute)(const struct SeqparityCall* call, const char* name);

  /* NULL at forward, which may set it. Backward finds it as forward left it, whatever calls came between. */
  void* saved;
} SeqparityCall;

/* Returns NULL, or else what went wrong: a failure, since it only gets calls that it declared. The text must
 * last until the next call. No exception may leave it. Calls never overlap. */
typedef const char* (*SeqparityFunction)(SeqparityCall* call);

/* One layer in one type. */
typedef struct SeqparityKernel {
  const char* layer; /* Such as "gru"; `seqparity list` names them all. */
  const char* dtype; /* "float32" (the default), "float64", "float16" or "bfloat16". */

  /* The tensors that it knows, gradients included, with spaces between them: "X W R B? sequence_lens Y". It
   * never gets another, but for the same ones of a network's further parts if `limits` names networks. One
   * with "?" after it may be left out of a call; any other is always there. */
  const char* tensors;
  /* What else it takes, or does not: "reverse=any max_width=256 empty_sequences=false". An attribute that is
   * not named here always has the convention's default. May be NULL. */
  const char* limits;
  const char* contract; /* What it promises about rounding, such as "tf32". By default, that of the dtype. */

  SeqparityFunction forward;
  SeqparityFunction backward;   /* May be NULL if `tensors` names no gradient. */
  void (*release)(void* saved); /* Called once for each `saved` that is not NULL. May be NULL. */
} SeqparityKernel;

typedef struct SeqparityAbi {
  uint64_t version;
  uint64_t plugin_size;
  uint64_t kernel_size;
} SeqparityAbi;

typedef struct SeqparityPlugin {
  SeqparityAbi abi; /* Always SEQPARITY_ABI. */
  const SeqparityKernel* kernels;
  int64_t kernel_count;

  /* The form of the tensors of rnn, gru, lstm and linear_attention. The other layers have only one. */
  const char* convention; /* "paddle" (the default), "onnx", "pytorch", "keras" or "fla". */
  /* "packed", "time_major" or "batch_major". By default, packed for paddle and fla, batch_major for keras and
   * for onnx's linear_attention, and time_major for the others. */
  const char* layout;

  /* "cpu" (the default), or "cuda": real tensors are then in the memory of device 0, whose primary context is
   * current. Work may go to any stream; seqparity waits for the whole context. */
  const char* device;
  /* Promises of equal bits, with spaces between them: "same_bits_on_rerun". May be NULL. */
  const char* claims;
  /* Not 0 if backward computes forward again with other rounding. */
  int64_t recomputes_forward;
  const char* code_path;   /* For the report, such as a version or an instruction set. May be NULL. */
  const char* unavailable; /* Why it cannot run on this machine. NULL if it can. */
} SeqparityPlugin;

#define SEQPARITY_ABI {SEQPARITY_PLUGIN_VERSION, sizeof(SeqparityPlugin), sizeof(SeqparityKernel)}

/* The one function that a plug-in defines. It is called once in each of several processes, and must describe
 * the same kernels each time. What it returns must last as long as the process. */
#if defined(__GNUC__)
__attribute__((visibility("default")))
#endif
const SeqparityPlugin*
seqparity_plugin(void);

/* A tensor's elements; NULL if the call has none of that name. */
static inline void* seqparity_data(const SeqparityCall* call, const char* name) {
  const DLTensor* tensor = call->tensor(call, name);
  return tensor != NULL ? tensor->data : NULL;
}

/* Whether an attribute such as "reverse" is true. */
static inline int seqparity_flag(const SeqparityCall* call, const char* name) {
  const char* value = call->attribute(call, name);
  return value != NULL && value[0] == 't';
}

/* NOLINTEND(modernize-use-using, modernize-use-nullptr) */

#ifdef __cplusplus
}
#endif

#endif
