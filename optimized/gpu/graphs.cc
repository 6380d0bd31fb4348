#include "optimized/gpu/graphs.h"

#include <algorithm>

namespace seqparity::gpu {
namespace {

/// Forward and backward of a stack of bidirectional layers.
constexpr std::size_t kMostEntries = 32;

}  // namespace

void Graphs::run(cudaStream_t stream, const std::string& key,
                 const std::function<void(cudaStream_t)>& enqueue) {
  if (capturing(stream)) return enqueue(stream);
  const auto found =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.key == key; });
  if (found == entries_.end()) {
    // A graph that is still running is freed when it ends.
    if (entries_.size() == kMostEntries) entries_.pop_back();
    entries_.push_front({key, nullptr});
    return enqueue(stream);
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (!found->executable) found->executable = capture(enqueue);
  check(cudaGraphLaunch(found->executable.get(), stream), "launching a graph");
}

Graphs::Executable Graphs::capture(const std::function<void(cudaStream_t)>& enqueue) {
  if (!recorder_) recorder_ = new_stream();
  check(cudaStreamBeginCapture(*recorder_, cudaStreamCaptureModeThreadLocal), "starting to capture a graph");
  cudaGraph_t graph = nullptr;
  try {
    enqueue(*recorder_);
  } catch (...) {
    if (cudaStreamEndCapture(*recorder_, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(*recorder_, &graph), "capturing a graph");
  const std::shared_ptr<void> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiating a graph");
  return {executable, cudaGraphExecDestroy};
}

}  // namespace seqparity::gpu
