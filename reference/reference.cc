#include "reference/reference.h"

#include <memory>

#include "cases/binding.h"
#include "cases/finding.h"
#include "cases/network_pass.h"
#include "layers/validate.h"
#include "reference/backend.h"
#include "reference/gru.h"
#include "reference/interpreter.h"
#include "reference/lstm.h"
#include "reference/outer_product.h"
#include "reference/seq_concat.h"

namespace seqparity::reference {
namespace {

template <class T>
const Kernels<T>& loops() {
  static const Kernels<T> table = {
      .gru = {gru_forward<T>, gru_backward<T>},
      .lstm = {lstm_forward<T>, lstm_backward<T>},
      .lstm_step = {lstm_step_forward<T>, lstm_step_backward<T>},
      .seq_concat = {seq_concat_forward<T>, seq_concat_backward<T>},
      .outer_product = {outer_product_forward<T>, outer_product_backward<T>},
  };
  return table;
}

bool loops_cover(const Call& call) {
  static const Backend by_loops = make_backend("", loops<float>(), loops<double>());
  const Layer& layer = *call.layer;
  const auto is_extra = [&](const AttributeSpec& spec) { return spec.is_extra_in(call.attributes); };
  return by_loops.support_for(layer, call.dtype) != nullptr &&
         std::none_of(layer.attributes.begin(), layer.attributes.end(), is_extra) &&
         std::none_of(layer.extra_attributes.begin(), layer.extra_attributes.end(), is_extra) &&
         std::none_of(call.tensors.begin(), call.tensors.end(),
                      [&](const auto& entry) { return layer.tensor(entry.first).extra; });
}

/// What forward leaves for backward when the equations are interpreted.
template <class T>
struct Interpreted {
  Graph graph;
  std::unique_ptr<Interpreter<T>> interpreter;
};

template <class T>
void interpret_forward(const Call& call, Saved* saved) {
  std::vector<Argument> arguments;
  arguments.reserve(call.tensors.size());
  for (const auto& [name, buffer] : call.tensors) arguments.push_back({name, buffer.shape, buffer.data});
  const Sizes sizes = validate(*call.layer, call.attributes, arguments);
  Interpreted<T> own;
  Interpreted<T>& run = saved != nullptr ? SavedAccess::reuse<Interpreted<T>>(*saved) : own;
  run.graph = forward_graph(*call.layer, call.attributes, sizes);
  if (saved != nullptr) add_backward(run.graph, *call.layer);
  run.interpreter = std::make_unique<Interpreter<T>>(run.graph, call, sizes, saved != nullptr);
  // A matrix for every step is too much to keep for a backward call that may never come.
  if (call.layer->hides_state()) return Interpreter<T>(run.graph, call, sizes, false).forward(call);
  run.interpreter->forward(call);
}

/// On a copy, since several threads may run backward from one Saved.
template <class T>
void interpret_backward(const Call& call, const Saved& saved) {
  Interpreter<T> interpreter(*SavedAccess::read<Interpreted<T>>(saved).interpreter);
  if (call.layer->hides_state()) {
    Call inputs = call;
    std::erase_if(inputs.tensors,
                  [&](const auto& entry) { return call.layer->tensor(entry.first).role != Role::input; });
    interpreter.forward(inputs);
  }
  interpreter.backward(call);
}

template <class T>
void run(const Call& call, Direction direction) {
  if (direction == Direction::forward)
    return loops_cover(call) ? call_forward(loops<T>(), call) : interpret_forward<T>(call, call.saved);
  loops_cover(call) ? call_backward(loops<T>(), call) : interpret_backward<T>(call, *call.saved);
}

/// A typed entry for a layer that has no loops, or whose struct can ask for more than they have.
template <class Arguments, class T = typename Arguments::Scalar>
Kernel<Arguments> with_extras() {
  return {[](const Arguments& layer, Saved* saved, const Options& options) {
            const Call call = call_of(layer, {});
            if (!loops_cover(call)) return interpret_forward<T>(call, saved);
            run_forward(loops<T>(), layer, saved, options);
          },
          [](const Arguments& layer, const Saved& saved, const typename Arguments::Gradients& gradients,
             const Options& options) {
            const Call call = call_of(layer, gradients);
            if (!loops_cover(call)) return interpret_backward<T>(call, saved);
            run_backward(loops<T>(), layer, saved, gradients, options);
          }};
}

}  // namespace

template <class T>
const Kernels<T>& kernels() {
  static const Kernels<T> table = [] {
    Kernels<T> all = loops<T>();
    all.gru = with_extras<Gru<T>>();
    all.lstm = with_extras<Lstm<T>>();
    all.rnn = with_extras<Rnn<T>>();
    all.linear_attention = with_extras<LinearAttention<T>>();
    all.extras = lstm_layer().attribute("activation").extra_choices;
    all.extras.insert(all.extras.end(), {"projection_weight", "scale", "epsilon"});
    return all;
  }();
  return table;
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();

Backend backend() {
  Backend result{.name = "reference", .claims = all_claims(), .code_path = "plain loops"};
  for (const Layer* layer : all_layers()) {
    for (const DType dtype : {DType::float32, DType::float64})
      result.supports.push_back({.layer = layer, .dtype = dtype, .limits = Limits::everything(*layer)});
  }
  const auto in = [](Direction direction) {
    return [direction](const Call& call) {
      call.dtype == DType::float32 ? run<float>(call, direction) : run<double>(call, direction);
    };
  };
  result.forward = in(Direction::forward);
  result.backward = in(Direction::backward);
  add_networks(result);
  return result;
}

}  // namespace seqparity::reference
