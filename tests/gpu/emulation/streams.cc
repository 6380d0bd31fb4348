// The device, streams, graphs and launches.

#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "emulation.h"

using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
  bool spoiled = false;
};

struct CUgraphExec_st {
  std::shared_ptr<const Work> work;
};

struct CUstream_st {
  Work pending;
  std::unique_ptr<CUgraph_st> capture;
};

namespace emulation {
namespace {

constexpr std::size_t kSharedBytesUnasked = 48 << 10;

std::set<CUgraph_st*> captures;
cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeThreadLocal;
std::map<const void*, std::size_t> shared_bytes_asked;

CUstream_st& resolve(cudaStream_t stream) {
  static CUstream_st default_stream;
  return stream != nullptr ? *stream : default_stream;
}

void run_pending(CUstream_st& stream) {
  for (const auto& work : stream.pending) work();
  stream.pending.clear();
}

bool is_to_fault(const std::type_info& arguments) {
  const char* part = std::getenv("SEQPARITY_EMULATED_FAULT");
  return part != nullptr && boost::core::demangle(arguments.name()).find(part) != std::string::npos;
}

}  // namespace

bool is_capturing(cudaStream_t stream) { return resolve(stream).capture != nullptr; }

bool captures_allow_free(cudaStream_t stream) {
  bool allowed = true;
  for (CUgraph_st* capture : captures) {
    if (capture == resolve(stream).capture.get() || capture_mode != cudaStreamCaptureModeRelaxed) {
      capture->spoiled = true;
      allowed = false;
    }
  }
  return allowed;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  CUstream_st& to = resolve(stream);
  (to.capture ? to.capture->work : to.pending).push_back(std::move(work));
  if (to.pending.size() > hardware.most_pending) run_pending(to);
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  if (bytes > hardware.shared_bytes) return cudaErrorInvalidValue;
  shared_bytes_asked[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, const std::type_info& arguments,
                   std::function<void()> thread) {
  if (fault != cudaSuccess) return fault;
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > shared_bytes_asked.try_emplace(kernel, kSharedBytesUnasked).first->second) {
    return cudaErrorInvalidValue;
  }
  ++counts.launches;
  if (hardware.on_launch) hardware.on_launch(boost::core::demangle(arguments.name()), config);
  enqueue(config.stream, [config, thread = std::move(thread), illegal = is_to_fault(arguments)] {
    if (fault == cudaSuccess && illegal) fault = cudaErrorIllegalAddress;
    if (fault == cudaSuccess && !run_grid(config, thread)) fault = cudaErrorLaunchFailure;
  });
  return cudaSuccess;
}

}  // namespace emulation

using emulation::resolve;

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kTexts[] = {"no error",
                                    "invalid argument",
                                    "out of memory",
                                    "invalid configuration argument",
                                    "the threads of a block disagreed about a barrier or a shuffle",
                                    "operation not permitted when stream is capturing",
                                    "operation failed due to a previous error during capture",
                                    "an illegal memory access was encountered"};
  return kTexts[error];
}

cudaError_t cudaGetLastError() { return emulation::fault; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  properties->name = "emulated on the CPU";
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const int values[] = {8, 1, emulation::hardware.multiprocessors, emulation::hardware.shared_bytes};
  *value = values[attribute];
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  emulation::run_pending(*stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (emulation::is_capturing(stream)) return cudaErrorStreamCaptureUnsupported;
  ++emulation::counts.waits;
  emulation::run_pending(resolve(stream));
  emulation::trim_pool();
  return emulation::fault;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = emulation::is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream == nullptr || stream->capture) return cudaErrorStreamCaptureUnsupported;
  stream->capture = std::make_unique<CUgraph_st>();
  emulation::captures.insert(stream->capture.get());
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::unique_ptr<CUgraph_st> capture = std::move(resolve(stream).capture);
  *graph = nullptr;
  if (emulation::captures.erase(capture.get()) == 0) return cudaErrorInvalidValue;
  if (capture->spoiled) return cudaErrorStreamCaptureInvalidated;
  *graph = capture.release();
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, emulation::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{std::make_shared<const Work>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (emulation::is_capturing(stream)) return cudaErrorStreamCaptureUnsupported;
  ++emulation::counts.graph_launches;
  emulation::enqueue(stream, [all = executable->work] {
    for (const auto& work : *all) work();
  });
  return emulation::fault;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
