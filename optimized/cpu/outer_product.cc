#include "optimized/cpu/layers.h"
#include "optimized/cpu/row_chunks.h"

namespace seqparity::optimized {
namespace {

template <class T>
int threads_for(const OuterProduct<T>& layer, const Options& options) {
  return threads_worth(kElementCost * static_cast<double>(layer.output.size()), options.threads);
}

template <class T>
void outer_product_forward(const OuterProduct<T>& layer, Saved* /*saved*/, const Options& options) {
  const Routines<T>& simd = routines<T>();
  const int threads = threads_for(layer, options);
  run_on_threads(threads, [&](int thread) {
    simd.outer_product(layer, share_of(layer.left.rows(), 1, thread, threads));
  });
}

template <class T>
void outer_product_backward(const OuterProduct<T>& layer, const Saved& /*saved*/,
                            const OuterProductGradients<T>& grad, const Options& options) {
  if (!grad.output) return start_sums(grad.accumulate, grad.left, grad.right);
  const Routines<T>& simd = routines<T>();
  const int threads = threads_for(layer, options);
  const Sheets<T> scratch = Workspace().sheets<T>(threads, 1, layer.right.columns());
  run_on_threads(threads, [&](int thread) {
    simd.outer_product_backward(layer, grad, share_of(layer.left.rows(), 1, thread, threads),
                                scratch[thread].data);
  });
}

}  // namespace

template <class T>
Kernel<OuterProduct<T>> outer_product_kernel() {
  return {outer_product_forward<T>, outer_product_backward<T>};
}

template Kernel<OuterProduct<float>> outer_product_kernel();
template Kernel<OuterProduct<double>> outer_product_kernel();

}  // namespace seqparity::optimized
