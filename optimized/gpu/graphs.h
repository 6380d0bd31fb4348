#pragma once

#include <functional>
#include <list>
#include <string>

#include "optimized/gpu/runtime.h"

namespace seqparity::gpu {

/// Turns runs of launches that come again into CUDA graphs. Making a graph costs more than it saves once, so
/// a run is launched directly the first time, captured the second, and replayed from then on.
class Graphs {
 public:
  /// `enqueue` gives work to the stream that it gets, and allocates nothing. `key` must hold everything that
  /// the work depends on, addresses included.
  void run(cudaStream_t stream, const std::string& key, const std::function<void(cudaStream_t)>& enqueue);

 private:
  using Executable = std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>>;

  struct Entry {
    std::string key;
    Executable executable;  ///< Null until the key comes again.
  };

  Executable capture(const std::function<void(cudaStream_t)>& enqueue);

  StreamLease recorder_;      ///< The caller's stream may be the default one, which cannot be captured.
  std::list<Entry> entries_;  ///< The most recent first.
};

}  // namespace seqparity::gpu
