#pragma once

#include "cases/backend.h"
#include "optimized/gpu/device.h"

// The GPU backends for the gate, in the target seqparity::gpu_backends, which needs nothing of CUDA. Their
// code is in a module that is loaded from lib/seqparity/ beside the program's folder, or from the folder that
// SEQPARITY_MODULE_DIR names. If that fails, or there is no device, Backend::unavailable says why.

namespace seqparity::gpu {

/// `cuda`, `cublas` or `cublas-tf32`.
Backend backend(Method method);

/// The same sources run on the CPU, with "-emulated" after the name. Only a build with the tests has them.
Backend emulated_backend(Method method);

/// Throws Error if the module in that file cannot be loaded.
Device& load_device(const std::string& path, Method method);

/// Takes calls on host memory, and runs them on copies. The device must outlive it.
Backend backend_on(Device& device, Method method);

}  // namespace seqparity::gpu
