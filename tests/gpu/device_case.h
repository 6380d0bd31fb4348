#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "cases/binding.h"
#include "optimized/gpu/backends.h"
#include "optimized/gpu/runtime.h"
#include "tests/optimized/sample_case.h"

namespace seqparity::testing {

/// The backend on the code that the test links, rather than on a module.
inline Backend linked_backend(gpu::Method method) {
  return gpu::backend_on(*gpu::seqparity_gpu_device(SEQPARITY_VERSION, method), method);
}

/// A float32 case whose tensors stay in device memory, for calls through the library's own interface.
template <class Layer>
class DeviceCase {
 public:
  DeviceCase(gpu::StreamLease stream, const Recipe& recipe)
      : subject(sample_case(recipe, DType::float32)), stream_(std::move(stream)) {
    const Call call =
        make_call(subject, true, [&](const TensorSpec& spec, const Shape& shape, const Tensor*) {
          if (spec.integer()) return static_cast<void*>(subject.tensors.at(spec.name).bytes().data());
          if (spec.returned()) results_[spec.name] = Tensor(DType::float32, shape);
          return memory_[spec.name].reserve(stream_, sizeof(float) * element_count(shape));
        });
    layer = bound_to<Layer>(call);
    gradients = bound_to<typename Layer::Gradients>(call);
    refresh();
  }

  /// Copies the case's tensors to the device again, and fills the results with NaN.
  void refresh() {
    for (const auto& [name, block] : memory_) {
      const Tensor* input = subject.find(name);
      gpu::check(input ? cudaMemcpyAsync(block.data(), input->bytes().data(), input->bytes().size(),
                                         cudaMemcpyHostToDevice, *stream_)
                       : cudaMemsetAsync(block.data(), 0xff, results_.at(name).bytes().size(), *stream_),
                 "preparing a case");
    }
  }

  /// Changes the input's values, but no address.
  void change_input() {
    Tensor& input = subject.tensors.at("input");
    std::rotate(input.data<float>(), input.data<float>() + 1, input.data<float>() + input.size());
    refresh();
  }

  void enqueue(const gpu::Context& context) {
    forward(context.kernels<float>(), layer, &saved);
    backward(context.kernels<float>(), layer, saved, gradients);
  }

  Result results() {
    for (auto& [name, tensor] : results_) {
      gpu::check(cudaMemcpyAsync(tensor.bytes().data(), memory_.at(name).data(), tensor.bytes().size(),
                                 cudaMemcpyDeviceToHost, *stream_),
                 "fetching a result");
    }
    gpu::check(cudaStreamSynchronize(*stream_), "running a case");
    return results_;
  }

  Case subject;
  Layer layer;
  typename Layer::Gradients gradients;
  Saved saved;

 private:
  gpu::StreamLease stream_;
  std::map<std::string, gpu::Block> memory_;
  Result results_;
};

}  // namespace seqparity::testing
