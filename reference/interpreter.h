#pragma once

#include <algorithm>
#include <vector>

#include "cases/steps.h"
#include "core/text.h"
#include "reference/activation.h"

namespace seqparity::reference {

/// Runs a layer's equations in plain arithmetic, over any scalar type that has arithmetic, comparisons, exp,
/// log, log1p, tanh, sqrt and abs. A row's result never depends on the other rows.
template <class T>
class Interpreter {
 public:
  /// The call's buffers hold T, and the graph must outlive this. With `training`, backward may follow.
  Interpreter(const Graph& graph, const Call& call, const Sizes& sizes, bool training)
      : graph_(graph),
        steps_(*call.layer, call.attributes, sizes, call.tensors.contains(call.layer->stream_state), graph,
               [&](const std::string& name) {
                 const Buffer& buffer = call.tensors.at(name);
                 return Offsets(static_cast<const Index*>(buffer.data), buffer.shape.front());
               }),
        keeps_(training),
        values_(graph.size()) {}

  void forward(const Call& call) {
    std::vector<NodeId> roots = graph_.updated_states();
    for (const Output& output : graph_.outputs) {
      if (keeps_ || data(call, output.tensor) != nullptr)
        roots.insert(roots.end(), output.parts.begin(), output.parts.end());
    }
    const std::vector<NodeId> order = evaluation_order(graph_, roots, false);
    start_states(call, false);
    for (step_ = 0; step_ < steps_.count(); ++step_) {
      for (const NodeId id : order) evaluate(call, id);
      for (const Output& output : graph_.outputs) write(call, output);
      hand_on(&State::updated);
    }
    finish_states(call, false);
    write_offsets(call);
  }

  /// For the same tensors as forward() had, and their gradients.
  void backward(const Call& call) {
    std::vector<NodeId> roots;
    for (const State& state : graph_.states) {
      if (state.carry >= 0) roots.push_back(state.carry);
    }
    for (const Gradient& gradient : graph_.gradients) {
      if (data(call, gradient.tensor) == nullptr) continue;
      roots.push_back(gradient.value);
      if (gradient.left >= 0) roots.push_back(gradient.left);
    }
    for (const auto& [name, buffer] : call.tensors) {
      if (!call.accumulate && call.layer->tensor(name).role == Role::gradient)
        std::fill_n(static_cast<T*>(buffer.data), element_count(buffer.shape), T(0));
    }
    std::vector<NodeId> order = evaluation_order(graph_, roots, true);
    std::erase_if(order, [&](NodeId id) { return !graph_[id].backward; });
    start_states(call, true);
    for (step_ = steps_.count() - 1; step_ >= 0; --step_) {
      for (const NodeId id : order) evaluate(call, id);
      for (const Gradient& gradient : graph_.gradients) add_to(call, gradient);
      hand_on(&State::carry);
    }
    finish_states(call, true);
  }

 private:
  static T* data(const Call& call, const std::string& name) {
    const auto found = call.tensors.find(name);
    return found == call.tensors.end() ? nullptr : static_cast<T*>(found->second.data);
  }

  Index live() const { return steps_.live(step_); }

  /// This step's rows of a node. In training, forward nodes keep those of every step.
  T* value(NodeId id) {
    const bool kept = keeps_ && !graph_[id].backward;
    const Index width = graph_[id].width;
    if (values_[id].empty()) values_[id].resize((kept ? steps_.rows() : steps_.most_live()) * width);
    return values_[id].data() + (kept ? steps_.batch_row(step_, 0) * width : 0);
  }

  /// Forward starts from the initial states, and backward from the gradients of the final ones.
  void start_states(const Call& call, bool backward) {
    states_.clear();
    for (const State& state : graph_.states) {
      const Index width = graph_[state.updated].width;
      std::vector<T>& rows = states_.emplace_back(steps_.sequences() * width, T(0));
      const T* from = data(call, backward ? "grad_" + state.final : state.initial);
      for (Index rank = 0; from != nullptr && rank < steps_.sequences(); ++rank)
        std::copy_n(from + steps_.sequence(rank) * width, width, &rows[rank * width]);
    }
  }

  void hand_on(NodeId State::* node) {
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const NodeId id = graph_.states[k].*node;
      if (id >= 0) std::copy_n(value(id), live() * graph_[id].width, states_[k].begin());
    }
  }

  void finish_states(const Call& call, bool backward) {
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const State& state = graph_.states[k];
      const Index width = graph_[state.updated].width;
      T* to = data(call, backward ? "grad_" + state.initial : state.final);
      for (Index at = 0; to != nullptr && at < steps_.sequences() * width; ++at) {
        T& element = to[steps_.sequence(at / width) * width + at % width];
        element = backward ? T(element + states_[k][at]) : states_[k][at];
      }
    }
  }

  /// Offsets that a layer returns are the sum of those that it takes.
  static void write_offsets(const Call& call) {
    for (const auto& [name, buffer] : call.tensors) {
      if (!call.layer->tensor(name).integer() || !call.layer->tensor(name).returned()) continue;
      const Vector<Index> sums(static_cast<Index*>(buffer.data), buffer.shape.front());
      std::fill(sums.begin(), sums.end(), 0);
      for (const auto& [other, given] : call.tensors) {
        for (Index s = 0; other != name && call.layer->tensor(other).integer() && s < sums.size(); ++s)
          sums[s] += static_cast<const Index*>(given.data)[s];
      }
    }
  }

  void write(const Call& call, const Output& output) {
    T* to = data(call, output.tensor);
    if (to == nullptr) return;
    const bool batch_order = call.layer->tensor(output.tensor).rows == Rows::batch;
    const Index columns = call.tensors.at(output.tensor).shape.back();
    for (const NodeId part : output.parts) {
      const Index width = graph_[part].width;
      for (Index i = 0; i < live(); ++i) {
        const Index row = batch_order ? steps_.batch_row(step_, i) : steps_.row(step_, i);
        std::copy_n(value(part) + i * width, width, to + row * columns);
      }
      to += width;
    }
  }

  void add_to(const Call& call, const Gradient& gradient) {
    T* to = data(call, gradient.tensor);
    const Index width = graph_[gradient.value].width;
    for (Index i = 0; to != nullptr && i < live(); ++i) {
      const T* from = value(gradient.value) + i * width;
      if (gradient.kind == Gradient::Kind::weight) {
        const WeightView& weight = gradient.weight;
        const T* left = value(gradient.left) + i * weight.rows;
        for (Index k = 0; k < weight.rows; ++k) {
          for (Index j = 0; j < width; ++j) to[weight.at(k, j)] += left[k] * from[j];
        }
        continue;
      }
      Index first =
          gradient.kind == Gradient::Kind::parameter ? gradient.first : steps_.row(step_, i) * width;
      if (gradient.kind == Gradient::Kind::joined) {
        if (!gradient.tensor.ends_with(*steps_.origin(i).tensor)) continue;
        first = steps_.origin(i).row * width;
      }
      for (Index j = 0; j < width; ++j) to[first + j] += from[j];
    }
  }

  /// Kernels skip an absent parameter, so it spreads no NaN and keeps the sign of a zero.
  bool is_absent(const Call& call, NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op::multiply)
      return is_absent(call, node.operands[0]) || is_absent(call, node.operands[1]);
    return node.op == Op::parameter && !call.tensors.contains(node.tensor);
  }

  void evaluate(const Call& call, NodeId id) {
    const Node& node = graph_[id];
    T* out = value(id);
    const Index count = live() * node.width;
    if (is_absent(call, id)) return void(std::fill_n(out, count, T(0)));
    if (node.operands.empty()) return load(call, node, out);

    const T* a = value(node.operands.front());
    const T* b = value(node.operands[std::min<std::size_t>(1, node.operands.size() - 1)]);
    const T* c = value(node.operands.back());
    const auto each = [&](const auto& formula) {
      for (Index i = 0; i < count; ++i) out[i] = formula(i);
    };
    const std::vector<Steps::Run> runs = steps_.softmax_runs(node.function.kind, node.width);
    switch (node.op) {
      case Op::block:
      case Op::concat:
        return copy_columns(node, out);
      case Op::product:
        return multiply(node, a, data(call, node.weight.tensor), out);
      case Op::contraction:
        return contract(node, a, b, out);
      case Op::exp:
      case Op::rsqrt:
        return each([&](Index i) { return node.op == Op::exp ? exponential(a[i]) : inverse_root(a[i]); });
      case Op::outer:
      case Op::outer_gradient:
        return outer(node, a, b, out);
      case Op::sum:
      case Op::add:
        std::copy_n(a, count, out);
        for (std::size_t k = 1; k < node.operands.size(); ++k) {
          const T* term = value(node.operands[k]);
          if (!is_absent(call, node.operands[k])) each([&](Index i) { return out[i] + term[i]; });
        }
        return;
      case Op::subtract:
        return each([&](Index i) { return a[i] - b[i]; });
      case Op::multiply:
        return each([&](Index i) { return a[i] * b[i]; });
      case Op::complement:
        return each([&](Index i) { return T(1) - a[i]; });
      case Op::blend:
        return each([&](Index i) { return (T(1) - c[i]) * a[i] + c[i] * b[i]; });
      case Op::clip:
        return each([&](Index i) { return std::clamp(a[i], T(-node.number), T(node.number)); });
      case Op::inside:
        return each([&](Index i) { return T(a[i] > T(-node.number) && a[i] < T(node.number) ? 1 : 0); });
      case Op::activate:
        for (const auto [first, size] : runs) softmax(a + first, size, out + first);
        if (runs.empty()) each([&](Index i) { return activate(node.function, a[i]); });
        return;
      case Op::slope:
        return each([&](Index i) { return slope(node.function.kind, a[i]); });
      case Op::chain:
        for (const auto [first, size] : runs) softmax_backward(c + first, a + first, size, out + first);
        if (runs.empty()) each([&](Index i) { return a[i] * slope(node.function, b[i], c[i]); });
        return;
      default:
        std::copy_n(a, count, out);
    }
  }

  void load(const Call& call, const Node& node, T* out) {
    if (node.state >= 0) return void(std::copy_n(states_[node.state].begin(), live() * node.width, out));
    const T* from = data(call, node.tensor);
    if (node.op != Op::joined && from == nullptr)
      return void(std::fill_n(out, live() * node.width, T(node.number)));
    for (Index i = 0; i < live(); ++i) {
      const T* row = node.op == Op::parameter ? from + node.first
                     : node.op == Op::joined
                         ? data(call, *steps_.origin(i).tensor) + steps_.origin(i).row * node.width
                         : from + steps_.row(step_, i) * node.width;
      std::copy_n(row, node.width, out + i * node.width);
    }
  }

  void copy_columns(const Node& node, T* out) {
    for (const NodeId operand : node.operands) {
      const Index columns = graph_[operand].width;
      const Index width = std::min(columns, node.width);
      const T* from = value(operand) + node.first;
      for (Index i = 0; i < live(); ++i) std::copy_n(from + i * columns, width, out + i * node.width);
      out += width;
    }
  }

  void multiply(const Node& node, const T* rows, const T* weight, T* out) const {
    const WeightView& view = node.weight;
    const bool plain = view.column_stride == 1;
    std::fill_n(out, live() * node.width, T(0));
    for (Index i = 0; i < live(); ++i, out += node.width) {
      const T* x = rows + i * (node.transposed ? view.columns : view.rows);
      for (Index k = 0; k < view.rows; ++k) {
        const T* line = weight + view.at(k, 0);
        if (node.transposed) {
          T total(0);
          for (Index j = 0; j < view.columns; ++j) total += x[j] * line[j * view.column_stride];
          out[k] = total;
        } else if (const T factor = x[k]; plain) {
          for (Index j = 0; j < view.columns; ++j) out[j] += factor * line[j];
        } else {
          for (Index j = 0; j < view.columns; ++j) out[j] += factor * line[j * view.column_stride];
        }
      }
    }
  }

  static T exponential(const T& x) {
    using std::exp;
    return exp(x);
  }

  static T inverse_root(const T& x) {
    using std::sqrt;
    return T(1) / sqrt(x);
  }

  void contract(const Node& node, const T* a, const T* b, T* out) const {
    std::fill_n(out, live() * node.width, T(0));
    for (Index row = 0; row < live(); ++row, out += node.width) {
      node.contraction.for_each_term([=](Index i, Index j, Index at) { out[at] += a[i] * b[j]; });
      a += graph_[node.operands[0]].width;
      b += graph_[node.operands[1]].width;
    }
  }

  void outer(const Node& node, const T* a, const T* b, T* out) const {
    const Index own = node.op == Op::outer ? graph_[node.operands[0]].width : node.width;
    const Index other = graph_[node.operands[1]].width;
    if (node.op != Op::outer) std::fill_n(out, live() * own, T(0));
    for (Index row = 0; row < live(); ++row) {
      for (Index i = 0; i < own; ++i) {
        for (Index j = 0; j < other; ++j) {
          const Index at = row * own * other + (node.transposed ? j * own + i : i * other + j);
          if (node.op == Op::outer) {
            out[at] = a[row * own + i] * b[row * other + j];
          } else {
            out[row * own + i] += a[at] * b[row * other + j];
          }
        }
      }
    }
  }

  const Graph& graph_;
  Steps steps_;
  bool keeps_;
  std::vector<std::vector<T>> values_;  ///< Of each node.
  std::vector<std::vector<T>> states_;  ///< By rank: each state, or in backward its gradient.
  Index step_ = 0;
};

extern template class Interpreter<float>;
extern template class Interpreter<double>;

}  // namespace seqparity::reference
