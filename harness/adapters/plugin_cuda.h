#pragma once

#include <string>

#include "harness/adapters/kernel_adapter.h"

// Device memory for plug-ins, through a CUDA driver that is loaded when it is first needed.

namespace seqparity::plugin_cuda {

/// Why device 0 cannot be used; empty if it can.
std::string unavailable();

/// Calls `kernel` with copies of the real tensors on the device, waits, and copies all of them back, so that
/// a changed input shows. Each copy lies between margins of NaN, at its original's alignment, and keeps its
/// address for as long as the original does. A fault on the device spoils the context for good, and so ends
/// the process.
void run(const UserCall& call, bool backward, const std::function<void(const UserCall&)>& kernel);

}  // namespace seqparity::plugin_cuda
