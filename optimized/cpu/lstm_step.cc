#include "optimized/cpu/layers.h"
#include "optimized/cpu/row_chunks.h"

namespace seqparity::optimized {
namespace {

template <class T>
int threads_for(const LstmStep<T>& layer, const Options& options) {
  return threads_worth(4 * kElementCost * static_cast<double>(layer.input.size()), options.threads);
}

template <class T>
void lstm_step_forward(const LstmStep<T>& layer, Saved* /*saved*/, const Options& options) {
  const Routines<T>& simd = routines<T>();
  const int threads = threads_for(layer, options);
  run_on_threads(threads,
                 [&](int thread) { simd.lstm_step(layer, share_of(layer.c0.rows(), 1, thread, threads)); });
}

template <class T>
void lstm_step_backward(const LstmStep<T>& layer, const Saved& /*saved*/, const LstmStepGradients<T>& grad,
                        const Options& options) {
  const Routines<T>& simd = routines<T>();
  Workspace workspace;
  const Grid<const T> hidden = workspace.or_zeros(grad.hidden, layer.c0.columns());
  const Grid<const T> cell = workspace.or_zeros(grad.cell, layer.c0.columns());
  start_sums(grad.accumulate, grad.peephole);
  sum_by_chunks(
      layer.c0.rows(), grad.peephole, workspace, threads_for(layer, options),
      [&](Range rows, T* sums) { simd.lstm_step_backward({&layer, &grad, hidden, cell, sums}, rows); });
}

}  // namespace

template <class T>
Kernel<LstmStep<T>> lstm_step_kernel() {
  return {lstm_step_forward<T>, lstm_step_backward<T>};
}

template Kernel<LstmStep<float>> lstm_step_kernel();
template Kernel<LstmStep<double>> lstm_step_kernel();

}  // namespace seqparity::optimized
