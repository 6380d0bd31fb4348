#include "optimized/gpu/gpu.h"

#include "core/kernels.h"
#include "core/text.h"
#include "layers/typed/fields.h"
#include "optimized/gpu/layers.h"

namespace seqparity::gpu {
namespace {

/// A kernel that touches host memory ends the use of the device for the whole process, so it is refused here.
void require_device_memory(std::string_view name, const void* data) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "looking up a tensor's memory");
  if (attributes.type == cudaMemoryTypeUnregistered) {
    throw Error(text(name, " must be in device memory, but is in ordinary host memory"));
  }
}

template <class Field>
concept RealTensor = std::floating_point<std::remove_cvref_t<decltype(*std::declval<Field>().data())>>;

template <class Struct>
void require_device_tensors(const Queue& queue, Struct tensors) {
  // Memory that a graph allocates does not exist yet while the graph is captured.
  if (capturing(queue.stream())) return;
  fields(tensors, []<class Field>([[maybe_unused]] const char* name, [[maybe_unused]] const Field& field) {
    if constexpr (RealTensor<Field>) {
      if (field.size() > 0) require_device_memory(name, field.data());
    }
  });
}

template <class Layer>
Kernel<Layer> on_queue(Queue& queue, Enqueue<Layer> enqueue) {
  return {[&queue, enqueue](const Layer& layer, Saved* saved, const Options& /*options*/) {
            queue.begin_call();
            require_device_tensors(queue, layer);
            enqueue.forward(queue, layer, saved);
          },
          [&queue, enqueue](const Layer& layer, const Saved& saved, const typename Layer::Gradients& grad,
                            const Options& /*options*/) {
            queue.begin_call();
            require_device_tensors(queue, layer);
            require_device_tensors(queue, grad);
            enqueue.backward(queue, layer, saved, grad);
          }};
}

/// The `sequence` schedule of gated_recurrent clears its gradients before any kernel has checked them.
template <class T>
void fill_gradient(Queue& queue, Matrix<T> gradient, T value) {
  queue.begin_call();
  if (gradient.size() > 0 && !capturing(queue.stream())) require_device_memory("a gradient", gradient.data());
  queue.fill(gradient, value);
}

template <class T>
Kernels<T> kernels_on(Queue& queue) {
  return {.gru = on_queue(queue, enqueue_gru<T>()),
          .lstm = on_queue(queue, enqueue_lstm<T>()),
          .lstm_step = on_queue(queue, enqueue_lstm_step<T>()),
          .seq_concat = on_queue(queue, enqueue_seq_concat<T>()),
          .outer_product = on_queue(queue, enqueue_outer_product<T>()),
          .fill = [&queue](Matrix<T> matrix, const T& value) { fill_gradient(queue, matrix, value); }};
}

}  // namespace

struct Context::Contents {
  Contents(Method method, cudaStream_t stream)
      : queue(method, stream), tables(kernels_on<float>(queue), kernels_on<double>(queue)) {}

  Queue queue;
  std::tuple<Kernels<float>, Kernels<double>> tables;
};

Context::Context(Method method, CUstream_st* stream)
    : contents_(std::make_unique<Contents>(method, stream)) {}

Context::~Context() = default;

template <class T>
const Kernels<T>& Context::kernels() const {
  return std::get<Kernels<T>>(contents_->tables);
}

template const Kernels<float>& Context::kernels() const;
template const Kernels<double>& Context::kernels() const;

}  // namespace seqparity::gpu
