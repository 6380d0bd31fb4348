#include "module_layer.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "optimized/cpu/module_layer.h"

namespace seqparity::python {
namespace {

using ModuleSizes = std::array<Index, 10>;

/// Hands out a list of addresses, one after the other.
class Addresses {
 public:
  explicit Addresses(const std::vector<std::uintptr_t>& list) : list_(list) {}

  bool done() const { return next_ == list_.size(); }

  template <class... Pointers>
  void take(Pointers&... pointers) {
    ((pointers = reinterpret_cast<Pointers>(list_.at(next_++))), ...);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  const std::vector<std::uintptr_t>& list_;
  std::size_t next_ = 0;
};

template <class T>
void run_module_layer(const ModuleSizes& sizes, Addresses addresses) {
  const auto [gates, directions, inputs, width, hidden, steps, sequences, batch_first, bias, threads] = sizes;
  cpu::ModuleLayer<T> layer = {.gates = gates,
                               .directions = directions,
                               .input_width = inputs,
                               .width = width,
                               .hidden_width = hidden,
                               .steps = steps,
                               .sequences = sequences,
                               .batch_first = batch_first != 0,
                               .threads = static_cast<int>(threads)};
  const auto take_parameters = [&, has_bias = bias != 0](auto& all) {
    for (auto& own : std::span(all).first(layer.directions)) {
      addresses.take(own.weight_ih, own.weight_hh);
      if (has_bias) addresses.take(own.bias_ih, own.bias_hh);
      if (layer.hidden_width != layer.width) addresses.take(own.weight_hr);
    }
  };
  addresses.take(layer.batch_sizes, layer.input, layer.h0, layer.c0);
  take_parameters(layer.parameters);
  addresses.take(layer.output, layer.h_n, layer.c_n, layer.kept);
  if (addresses.done()) return cpu::module_forward(layer);
  cpu::ModuleGradients<T> grad;
  addresses.take(grad.output, grad.h_n, grad.c_n, grad.input, grad.h0, grad.c0);
  take_parameters(grad.parameters);
  cpu::module_backward(layer, grad);
}

}  // namespace

void define_module_layer(nanobind::module_& module) {
  module.def(
      "run_module_layer",
      [](bool is_double, const ModuleSizes& sizes, const std::vector<std::uintptr_t>& addresses) {
        (is_double ? run_module_layer<double> : run_module_layer<float>)(sizes, Addresses(addresses));
      },
      nanobind::call_guard<nanobind::gil_scoped_release>());
}

}  // namespace seqparity::python
