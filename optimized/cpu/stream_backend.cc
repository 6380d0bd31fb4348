#include "core/kernels.h"
#include "optimized/cpu/backends.h"
#include "optimized/cpu/cpu.h"
#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/stream.h"

// Stream as a backend, so that the gate can check it.

namespace seqparity::cpu {
namespace {

/// Streams one sequence after the other. Each alternates between single steps and ever longer blocks.
template <class Layer, class T = typename Layer::Scalar>
void stream_sequences(const Layer& layer, Saved* /*saved*/, const Options& /*options*/) {
  constexpr bool kHasCell = std::is_same_v<Layer, Lstm<T>>;
  Layer parameters = layer;
  parameters.h0 = {};
  if constexpr (kHasCell) parameters.c0 = {};
  Stream<T> stream(parameters);
  const Index width = stream.output_width();
  std::vector<T> state(stream.state_size());
  const auto copy_row = [](const T* from, Matrix<T> to, Index row) {
    if (to) std::copy_n(from, to.columns(), to.row(row));
  };

  for (Index s = 0; s + 1 < layer.offsets.size(); ++s) {
    stream.reset();
    stream.save(state);
    if (layer.h0) std::copy_n(layer.h0.row(s), width, state.data());
    if constexpr (kHasCell) {
      if (layer.c0) std::copy_n(layer.c0.row(s), layer.c0.columns(), state.data() + width);
    }
    stream.restore(state);
    for (Index row = layer.offsets[s], block = 2; row < layer.offsets[s + 1]; block *= 7) {
      copy_row(stream.step({layer.input.row(row), layer.input.row(row + 1)}).data(), layer.hidden, row);
      ++row;
      block = std::min(block, layer.offsets[s + 1] - row);
      stream.steps(layer.input.slice(row, block), layer.hidden.slice(row, block));
      row += block;
    }
    stream.save(state);
    copy_row(state.data(), layer.final_hidden, s);
    if constexpr (kHasCell) copy_row(state.data() + width, layer.final_cell, s);
  }
}

template <class T>
const Kernels<T>& stream_kernels() {
  static const Kernels<T> table = {.gru = {stream_sequences<Gru<T>>},
                                   .lstm = {stream_sequences<Lstm<T>>},
                                   .rnn = {stream_sequences<Rnn<T>>},
                                   .extras = kernels<T>().extras};
  return table;
}

}  // namespace

Backend stream_backend() {
  Backend result = make_backend("cpu-stream", stream_kernels<float>(), stream_kernels<double>());
  std::erase_if(result.supports, [](const Support& each) { return each.layer->name == "gated_recurrent"; });
  for (Support& support : result.supports) {
    support.backward = false;
    support.limits.attributes["reverse"] = {"false"};
    for (const TensorSpec& spec : support.layer->tensors) {
      if (spec.role == Role::output && spec.optional && !spec.name.starts_with("final_"))
        support.withheld.push_back(spec.name);
    }
  }
  result.claims = {Claim::rerun, Claim::batch, Claim::chunks};
  result.threaded = false;
  result.code_path = optimized::current_target().name;
  return result;
}

}  // namespace seqparity::cpu
