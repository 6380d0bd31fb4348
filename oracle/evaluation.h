#pragma once

#include <bit>
#include <cmath>
#include <map>

#include "cases/network_pass.h"
#include "reference/interpreter.h"

namespace seqparity::oracle {

/// A case run by its equations over the scalar type T.
template <class T>
class Evaluation {
 public:
  explicit Evaluation(const Case& subject)
      : subject_(subject),
        sizes_(validate(subject)),
        graph_(forward_graph(*subject.layer, subject.attributes, sizes_)) {
    if (subject.wants_backward()) add_backward(graph_, subject.layer->cell());
    call_ = make_call(
        subject, true, [&](const TensorSpec& spec, const Shape& shape, const Tensor* contents) -> void* {
          if (spec.integer()) {
            return (integers_[spec.name] = contents ? *contents : Tensor(DType::int64, shape)).bytes().data();
          }
          std::vector<T>& values = reals_[spec.name] = std::vector<T>(element_count(shape), T(0));
          for (Index i = 0; contents != nullptr && i < contents->size(); ++i) values[i] = contents->get(i);
          return values.data();
        });
  }
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;

  void forward() { run(graph_, false); }
  void run() { run(graph_, subject_.wants_backward()); }
  /// With other equations for the same tensors.
  void run(const Graph& graph, bool backward) {
    if (subject_.layer->is_network()) return run_network(backward);
    reference::Interpreter<T> interpreter(graph, call_, sizes_, backward);
    interpreter.forward(call_);
    if (backward) interpreter.backward(call_);
  }

  std::vector<T>& values(const std::string& name) { return reals_.at(name); }

  /// The wanted tensors, each value rounded once to `dtype`.
  Result result(DType dtype) const {
    Result result;
    for (const std::string& name : subject_.wanted_names()) {
      if (const Tensor* integers = find(integers_, name)) {
        result[name] = *integers;
        continue;
      }
      Tensor& tensor = result[name] =
          Tensor(type_of(subject_.layer->tensor(name), dtype), call_.tensors.at(name).shape);
      const std::vector<T>& values = reals_.at(name);
      for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, on_the_way_to(tensor.dtype(), values[i]));
    }
    return result;
  }

 private:
  void run_network(bool backward) {
    std::map<const Part*, Graph> graphs;
    std::map<const Part*, reference::Interpreter<T>> interpreters;
    const PartKernel kernel = [&](const Part& part, const Call& call) {
      if (call.passes.backward) return interpreters.at(&part).backward(call);
      const Sizes sizes = sizes_of(part, *subject_.layer, sizes_);
      Graph& graph = graphs[&part] = forward_graph(*call.layer, call.attributes, sizes);
      if (backward) add_backward(graph, *call.layer);
      interpreters.try_emplace(&part, graph, call, sizes, backward).first->second.forward(call);
    };
    NetworkPass<T> pass;
    pass.forward(call_, kernel);
    if (backward) pass.backward(call_, kernel);
  }

  /// Rounding to odd in double keeps a second rounding, to a narrower type, correct.
  static double on_the_way_to(DType dtype, const T& value) {
    const auto nearest = static_cast<double>(value);
    if (dtype == DType::float64 || !std::isfinite(nearest) || T(nearest) == value) return nearest;
    if ((std::bit_cast<std::uint64_t>(nearest) & 1) != 0) return nearest;
    return std::nextafter(nearest, value > T(nearest) ? HUGE_VAL : -HUGE_VAL);
  }

  const Case& subject_;
  Sizes sizes_;
  Graph graph_;
  std::map<std::string, std::vector<T>> reals_;
  Tensors integers_;
  Call call_;
};

template <class T>
Result evaluate(const Case& subject, DType dtype) {
  Evaluation<T> evaluation(subject);
  evaluation.run();
  return evaluation.result(dtype);
}

}  // namespace seqparity::oracle
