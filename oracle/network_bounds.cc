#include "layers/network.h"
#include "oracle/bounds.h"
#include "oracle/derivation.h"

namespace seqparity::oracle {
namespace {

template <class Copy>
void each_of_side(Index rows, Index width, int side, int sides, const Copy& copy) {
  for (Index at = 0; at < rows * width; ++at) copy(at, (at / width * sides + side) * width + at % width);
}

/// Balls go up through the layers, and their gradients down again.
class NetworkWalk {
 public:
  NetworkWalk(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
              const Contract& contract, bool likely)
      : subject_(subject),
        layer_(*subject.layer),
        names_(names),
        anchors_(anchors),
        rules_(contract, likely),
        shape_(layer_.shape_of(layer_.tensor("hidden"), validate(subject))),
        width_(shape_[1] / layer_.sides()),
        rows_(layer_.depth(), Balls(shape_[0], shape_[1])) {}

  Bounds run() && {
    for (int index = 0; index < std::ssize(layer_.parts); ++index) {
      const Part& part = layer_.parts[index];
      const Balls own = bound_part(index, Role::output, "hidden", nullptr);
      each_of_side(shape_[0], width_, part.side, layer_.sides(),
                   [&](Index from, Index to) { rows_[part.layer].cells()[to] = own.cells()[from]; });
    }
    keep("hidden", rows_.back());
    const auto is_gradient = [&](const std::string& name) {
      return layer_.tensor(name).role == Role::gradient;
    };
    if (std::any_of(names_.begin(), names_.end(), is_gradient)) backward();
    return std::move(bounds_);
  }

 private:
  void backward() {
    rules_.start_backward();
    Balls upstream(shape_[0], shape_[1]);
    const Source given(rules_, subject_.find("grad_hidden"));
    for (Index at = 0; at < std::ssize(upstream.cells()); ++at) upstream.cells()[at] = given[at];
    for (int layer = layer_.depth() - 1; layer >= 0; --layer) {
      Balls total;
      for (int side = 0; side < layer_.sides(); ++side) {
        Balls half(shape_[0], width_);
        each_of_side(shape_[0], width_, side, layer_.sides(),
                     [&](Index to, Index from) { half.cells()[to] = upstream.cells()[from]; });
        Balls own = bound_part(layer * layer_.sides() + side, Role::gradient, "grad_input", &half);
        for (Index at = 0; side > 0 && at < std::ssize(own.cells()); ++at)
          own.cells()[at] = joined(own.cells()[at], total.cells()[at]);
        total = std::move(own);
      }
      upstream = std::move(total);
    }
    const Source before(rules_, find(subject_.initial, "grad_input"));
    for (Index at = 0; before && at < std::ssize(upstream.cells()); ++at)
      upstream.cells()[at] = joined(upstream.cells()[at], before[at]);
    keep("grad_input", upstream);
  }

  /// The two may share an accumulator, in which each meets the other's roundings too.
  Ball joined(const Ball& a, const Ball& b) const {
    Sum sum;
    rules_.add(sum, {a.mid, 2 * a.rad});
    rules_.add(sum, {b.mid, 2 * b.rad});
    if (sum.count > 1) sum.count = 2 * static_cast<double>(subject_.find("input_weight")->columns());
    return rules_.total(sum);
  }

  void keep(const std::string& name, const Balls& balls) {
    if (std::find(names_.begin(), names_.end(), name) != names_.end()) bounds_.tensors[name].balls = balls;
  }

  /// Keeps the bounds of the part's own tensors of a role, and gives those of `rows`.
  Balls bound_part(int index, Role role, const std::string& rows, const Balls* upstream) {
    const Part& part = layer_.parts[index];
    Case single = part_of(subject_, index);
    InexactInputs inexact;
    single.tensors["input"] = part.layer == 0 ? *subject_.find("input") : Tensor(subject_.dtype, shape_);
    if (part.layer > 0) inexact["input"] = &rows_[part.layer - 1];
    if (upstream != nullptr) {
      single.tensors["grad_hidden"] = Tensor(subject_.dtype, {shape_[0], width_});
      inexact["grad_hidden"] = upstream;
    }
    Result anchors;
    if (const Tensor* shown = find(anchors_, "hidden");
        shown != nullptr && part.layer + 1 == layer_.depth()) {
      Tensor& own = anchors["hidden"] = Tensor(shown->dtype(), {shape_[0], width_});
      each_of_side(shape_[0], width_, part.side, layer_.sides(),
                   [&](Index to, Index from) { own.set(to, element(*shown, from)); });
    }
    std::vector<std::string> names = {rows};
    for (const std::string& name : names_) {
      const TensorSpec& spec = layer_.tensor(name);
      if (spec.role == role && is_per_part(spec) && spec.part == index) names.push_back(spec.own);
    }
    Graph graph = forward_graph(*single.layer, single.attributes, validate(single));
    if (role == Role::gradient) add_backward(graph, *single.layer);
    Bounds own = bounds_for(graph, single, names, anchors, rules_.contract(), rules_.likely(), inexact);
    for (auto name = names.begin() + 1; name != names.end(); ++name)
      bounds_.tensors[*name + part.suffix] = std::move(own.tensors.at(*name));
    return std::move(own.tensors.at(rows).balls);
  }

  const Case& subject_;
  const Layer& layer_;
  const std::vector<std::string>& names_;
  const Result& anchors_;
  Rules rules_;
  Shape shape_;  ///< Of each layer's rows.
  Index width_;  ///< Of one direction.
  std::vector<Balls> rows_;
  Bounds bounds_;
};

}  // namespace

Bounds network_bounds(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                      const Contract& contract, bool likely) {
  return NetworkWalk(subject, names, anchors, contract, likely).run();
}

}  // namespace seqparity::oracle
