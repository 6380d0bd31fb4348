/* The example's plug-in, with the fault that the variable FAULT names. WHERE moves a fault of misbehave()
 * from forward to release, thread, load or second_load. With DEVICE=cuda it takes the mock driver's memory.
 */

#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <seqparity/plugin.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mock_cuda.h"

const SeqparityPlugin* example_plugin(void);

static int has(const char* fault) {
  const char* chosen = getenv("FAULT");
  return chosen != NULL && strcmp(chosen, fault) == 0;
}

static int is_at(const char* place) {
  const char* chosen = getenv("WHERE");
  return strcmp(chosen != NULL ? chosen : "forward", place) == 0;
}

/* Whether the file is new. */
static int leave_mark(const char* name) { return close(open(name, O_CREAT | O_EXCL, 0600)) == 0; }

static void hang(void) {
  for (;;) pause();
}

static void spin(int signal_number) {
  for (volatile int forever = signal_number; forever;) continue;
}

static void* idle(void* unused) {
  hang();
  return unused;
}

static void start_thread(void* (*function)(void*)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, NULL) == 0) pthread_detach(thread);
}

/* It keeps every descriptor, and leaves the process group. */
static void start_daemon(void) {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    if (fork() == 0) sleep(200);
    _exit(0);
  }
  waitpid(child, NULL, 0);
}

static const char* misbehave(void) {
  if (has("daemon") || has("daemon_and_crash") || has("daemon_and_wait")) start_daemon();
  if (has("crash") || has("daemon_and_crash")) abort();
  if (has("hang")) hang();
  if (has("exit")) exit(0);
  if (has("_exit")) _exit(0);
  if (has("pthread_exit")) pthread_exit(NULL);
  if (has("thread_vanishes")) {
    start_thread(idle);
    syscall(SYS_exit, 0);
  }
  if (has("fork_returns")) {
    const pid_t child = fork();
    if (child > 0) waitpid(child, NULL, 0);
  }
  if (has("closes_3")) close(3);
  if (has("writes_3") && write(3, "x", 1) < 0) abort();
  if (has("half_message") && write(3, "x", 1) == 1) hang();
  if (has("stops")) raise(SIGSTOP);
  if (has("handler_spins") && signal(SIGALRM, spin) != spin) ualarm(20000, 0);
  if (has("raises_sigterm")) raise(SIGTERM);
  if (has("signals_group")) kill(0, SIGINT);
  if (has("refuses")) return "too many rows";
  if (has("waits") || has("daemon_and_wait")) {
    leave_mark("waiting");
    if (sleep(200) != 0) return "its sleep was cut short";
  }
  return NULL;
}

static void* misbehave_soon(void* unused) {
  usleep(20000);
  misbehave();
  return unused;
}

static void release(void* saved) {
  (void)saved;
  misbehave();
}

static const SeqparityCall* original;
static int wrong_device;

static const DLTensor* on_host(const SeqparityCall* call, const char* name) {
  static DLTensor copy;
  (void)call;
  const DLTensor* tensor = original->tensor(original, name);
  const int on_device = getenv("DEVICE") != NULL && tensor->dtype.code == kDLFloat;
  wrong_device |= tensor->device.device_type != (on_device ? kDLCUDA : kDLCPU);
  copy = *tensor;
  if (on_device) copy.data = mock_cuda_host_address((uintptr_t)tensor->data);
  return &copy;
}

static int is_described_well(const SeqparityCall* call) {
  const DLTensor* state = call->tensor(call, "h_0");
  return call->size >= sizeof *call && state->ndim == 3 && state->dtype.bits == 32 &&
         state->dtype.lanes == 1 && state->strides[2] == 1 && state->strides[1] == state->shape[2] &&
         state->byte_offset == 0 && call->tensor(call, "c_0") == NULL &&
         call->attribute(call, "schedule") == NULL &&
         strcmp(call->attribute(call, "activation"), "tanh") == 0 &&
         seqparity_flag(call, "linear_before_reset");
}

static const char* forward(SeqparityCall* call) {
  static const char* lasting_error;
  if (lasting_error != NULL) return "an earlier error has not gone away";
  if (!is_described_well(call)) return "the call is not as the header says";
  original = call;
  SeqparityCall mapped = *call;
  mapped.tensor = on_host;
  example_plugin()->kernels->forward(&mapped);

  const int64_t* shape = call->tensor(call, "output")->shape;
  if (shape[0] >= 3) {
    if (is_at("forward")) lasting_error = misbehave();
    if (lasting_error != NULL) return lasting_error;
    if (is_at("release")) call->saved = call;
    if (is_at("thread")) start_thread(misbehave_soon);
    if (has("overrun")) ((float*)seqparity_data(&mapped, "output"))[shape[0] * shape[1]] = 0;
    if (has("modifies")) *(float*)seqparity_data(&mapped, "weight_hh_l0") += 1;
    if (has("rounds_up")) fesetround(FE_UPWARD);
  }
  return wrong_device ? "a tensor is on the wrong device" : NULL;
}

const SeqparityPlugin* seqparity_plugin(void) {
  /* As a later header might have it. */
  static struct {
    SeqparityPlugin plugin;
    int64_t added;
  } grown;
  static SeqparityKernel kernel;
  if (is_at("load") || (is_at("second_load") && !leave_mark("loaded"))) misbehave();
  if (has("exit")) atexit(hang);
  if (has("null")) return NULL;

  kernel = *example_plugin()->kernels;
  kernel.forward = forward;
  kernel.release = release;
  kernel.limits = has("bad_limit") ? "max_widht=4" : "max_width=4 max_steps=8 max_sequences=8";
  if (has("needless_backward")) kernel.backward = forward;
  grown.plugin = *example_plugin();
  grown.plugin.kernels = &kernel;
  grown.plugin.device = getenv("DEVICE");
  grown.plugin.claims = "same_bits_on_rerun same_bits_in_any_batch";
  grown.plugin.abi.plugin_size = sizeof grown;
  grown.added = has("newer_field");
  if (has("no_layout")) grown.plugin.layout = NULL;
  if (has("version")) grown.plugin.abi.version = 2;
  if (has("no_abi")) grown.plugin.abi.version = 0;
  if (has("unavailable")) grown.plugin.unavailable = "it needs AVX-1024";
  return &grown.plugin;
}
