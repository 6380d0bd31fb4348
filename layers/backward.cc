#include <algorithm>
#include <map>

#include "layers/graph.h"

namespace seqparity {

// Reverse-mode differentiation of a layer's equations.

namespace {

/// A blend can be written from either end, and kernels take its shares as long a way round as they take the
/// blend itself.
constexpr int kShareRoundings = 4;
/// Of a product with a slope. Kernels may multiply it out, or take its factors in any order.
constexpr int kSlopeRoundings = 6;

/// One part of a value's gradient: base * factor. The two stay apart until the gradient is needed, so that
/// the slopes on the way become factors of the same formula.
struct Share {
  NodeId base = -1;
  NodeId factor = -1;
  int least_roundings = 0;
  /// It has passed through an activation that is not a gate, so its factor is seldom near zero.
  bool through_candidate = false;
};

class Differentiator {
 public:
  Differentiator(Graph& graph, const Layer& layer)
      : graph_(graph), layer_(layer), shares_(graph.size()), sites_(graph.size()) {}

  void run() {
    std::vector<NodeId> roots;
    for (int index = 0; index < std::ssize(graph_.states); ++index) {
      const NodeId updated = roots.emplace_back(graph_.states[index].updated);
      give(updated, graph_.add({.op = Op::carried,
                                .width = graph_[updated].width,
                                .precision = gradient_precision(updated),
                                .state = index,
                                .backward = true}));
    }
    for (const Output& output : graph_.outputs) {
      if (layer_.find_tensor("grad_" + output.tensor) == nullptr) continue;
      const NodeId value = roots.emplace_back(output.parts.front());
      give(value, graph_.add({.op = Op::rows,
                              .width = graph_[value].width,
                              .tensor = "grad_" + output.tensor,
                              .backward = true}));
    }
    const std::vector<NodeId> order = evaluation_order(graph_, roots, false);
    // Leaves go last: by then, all that narrows the gradients which they get is known.
    for (const bool leaves : {false, true}) {
      for (auto id = order.rbegin(); id != order.rend(); ++id) {
        if (graph_[*id].operands.empty() != leaves) continue;
        leaves ? finish_leaf(*id) : pass_back(*id);
      }
    }
    finish_unused_parameters(order);
  }

 private:
  void give(NodeId to, NodeId base, NodeId factor = -1, int least_roundings = 0) {
    shares_[to].push_back({base, factor, least_roundings});
  }

  NodeId add(Op op, std::vector<NodeId> operands) {
    const NodeId id = graph_.add(op, std::move(operands));
    graph_[id].backward = true;
    return id;
  }

  NodeId value_of(const Share& share) {
    if (share.factor < 0) return share.base;
    const NodeId id = add(Op::multiply, {share.base, share.factor});
    graph_[id].least_roundings = share.least_roundings;
    return id;
  }

  NodeId sum_of_shares(NodeId id) {
    std::vector<NodeId> terms;
    for (const Share& share : shares_[id]) terms.push_back(value_of(share));
    const NodeId total = add(Op::sum, std::move(terms));
    graph_[total].precision = gradient_precision(id);
    return total;
  }

  Precision gradient_precision(NodeId id) const {
    return graph_[id].precision == Precision::state ? Precision::state : Precision::stored;
  }

  NodeId constant(double number, NodeId like) {
    return graph_.add({.width = graph_[like].width, .number = number, .backward = true});
  }

  /// The part of an operand's gradient that comes through a contraction with `other`.
  NodeId contracted(const Contraction& forward, int slot, NodeId gradient, NodeId other) {
    const NodeId id = add(Op::contraction, {gradient, other});
    graph_[id].contraction = forward.gradient(slot);
    graph_[id].width = forward.width(slot);
    return id;
  }

  NodeId gradient_of(NodeId id) {
    if (block_gradients_.contains(id)) return joined_blocks(id);
    return shares_[id].size() == 1 ? value_of(shares_[id].front()) : sum_of_shares(id);
  }

  /// The gradient of a value that is only read in blocks. Those that nothing reads get zeros.
  NodeId joined_blocks(NodeId whole) {
    const std::map<Index, NodeId>& known = block_gradients_.at(whole);
    const Index width = graph_[known.begin()->second].width;
    std::vector<NodeId> parts;
    for (Index first = 0; first < graph_[whole].width; first += width)
      parts.push_back(known.contains(first) ? known.at(first)
                                            : graph_.add({.width = width, .backward = true}));
    return side_by_side(parts);
  }

  NodeId side_by_side(const std::vector<NodeId>& parts) {
    const NodeId id = add(Op::concat, parts);
    graph_[id].width *= std::ssize(parts);
    return id;
  }

  /// The same gradient, without what the kernel shows of it: what it shows is itself to be judged by this.
  NodeId as_derived(NodeId id) {
    std::vector<NodeId> parts = graph_[id].operands;
    if (graph_[id].op != Op::concat) return id;
    for (NodeId& part : parts) part = graph_[part].op == Op::shown ? graph_[part].operands[0] : part;
    return side_by_side(parts);
  }

  NodeId name(NodeId gradient, const std::string& of, const std::string& site) {
    if (graph_[gradient].name.empty() && !graph_[gradient].operands.empty()) {
      graph_[gradient].name = "d(" + of + ")";
      graph_[gradient].site = site;
    }
    return gradient;
  }

  /// Whether it is a block of the layer's input, with or without an input weight.
  bool is_input_block(NodeId id) const {
    if (graph_[id].op != Op::block) return false;
    const Node& whole = graph_[graph_[id].operands[0]];
    return (whole.op == Op::product ? graph_[whole.operands[0]] : whole).op == Op::rows;
  }

  void pass_back(NodeId id) {
    const Node node = graph_[id];
    if (!node.site.empty()) sites_[id] = node.site;
    for (const NodeId operand : node.operands) sites_[operand] = sites_[id];
    if (node.op == Op::activate || node.op == Op::clip) return through_function(id, node);
    if (node.op == Op::sum) return through_sum(id, node);

    const NodeId gradient = gradient_of(id);
    const NodeId a = node.operands.front();
    const NodeId b = node.operands.back();
    if (!node.name.empty()) name(gradient, node.name, node.site);
    switch (node.op) {
      case Op::block:
        block_gradients_[a][node.first] = gradient;
        break;
      case Op::product:
        through_product(node, gradient);
        break;
      case Op::outer:
        for (const NodeId side : {a, b}) {
          const NodeId share = add(Op::outer_gradient, {gradient, side == a ? b : a});
          graph_[share].width = graph_[side].width;
          graph_[share].transposed = side == b;
          give(side, share);
        }
        break;
      case Op::contraction:
        for (const int slot : {0, 1}) {
          const NodeId share = contracted(node.contraction, slot, gradient, node.operands[1 - slot]);
          graph_[share].precision = gradient_precision(node.operands[slot]);
          give(node.operands[slot], share);
        }
        break;
      case Op::inverse:
        give(a, contracted(node.contraction, 0, contracted(node.contraction, 1, gradient, id), id));
        break;
      case Op::frozen:
        break;
      case Op::subtract:
        give(a, gradient);
        give(b, gradient, constant(-1, b));
        break;
      case Op::exp:
        give(a, gradient, id);
        break;
      case Op::rsqrt:
        give(a, gradient,
             add(Op::multiply, {add(Op::multiply, {constant(-0.5, id), id}), add(Op::multiply, {id, id})}));
        break;
      case Op::multiply:
        give(a, gradient, b);
        give(b, gradient, a);
        break;
      case Op::blend:
        give(a, gradient, add(Op::complement, {b}), kShareRoundings);
        give(node.operands[1], gradient, b, kShareRoundings);
        give(b, gradient, add(Op::subtract, {node.operands[1], a}), kShareRoundings);
        break;
      case Op::updated:
        give(a, name(gradient, graph_.states[node.state].name, graph_.states[node.state].name));
        break;
      default:
        for (const NodeId operand : node.operands) give(operand, gradient);
    }
  }

  void through_function(NodeId id, const Node& node) {
    const NodeId argument = node.operands[0];
    Share share = shares_[id].size() == 1 ? shares_[id].front() : Share{gradient_of(id)};
    if (node.op == Op::activate && (share.factor < 0 || !node.function.basic())) {
      const NodeId chained = add(Op::chain, {value_of(share), argument, id});
      graph_[chained].function = node.function;
      graph_[chained].attribute = node.attribute;
      return give(argument, chained);
    }
    const NodeId slope = node.op == Op::clip ? add(Op::inside, {argument}) : add(Op::slope, {id});
    graph_[slope].function = node.function;
    graph_[slope].attribute = node.attribute;
    graph_[slope].number = node.number;
    share.factor = share.factor < 0 ? slope : add(Op::multiply, {share.factor, slope});
    if (share.least_roundings > 0) share.least_roundings = kSlopeRoundings;
    share.through_candidate = share.through_candidate || node.attribute == "activation";
    shares_[argument].push_back(share);
  }

  /// The gradient of a gate's sum is that of its block of the input, so the kernel shows it.
  void through_sum(NodeId id, const Node& node) {
    NodeId gradient = gradient_of(id);
    const auto input = std::find_if(node.operands.begin(), node.operands.end(),
                                    [&](NodeId term) { return is_input_block(term); });
    if (input != node.operands.end()) {
      gradient = add(Op::shown, {name(gradient, sites_[id] + " sum", sites_[id])});
      graph_[gradient].tensor = "grad_input";
      graph_[gradient].first = graph_[*input].first;
      if (const Share& share = shares_[id].front(); shares_[id].size() == 1 && share.through_candidate)
        narrowed_.emplace(share.base, add(Op::narrowed, {share.base, share.factor, gradient}));
    }
    for (const NodeId term : node.operands) give(term, gradient);
  }

  void through_product(const Node& node, NodeId gradient) {
    const NodeId rows = node.operands[0];
    graph_.gradients.push_back({.kind = Gradient::Kind::weight,
                                .tensor = "grad_" + node.weight.tensor,
                                .value = gradient,
                                .left = rows,
                                .weight = node.weight});
    const NodeId back = add(Op::product, {graph_[rows].op == Op::rows ? as_derived(gradient) : gradient});
    graph_[back].width = node.weight.rows;
    graph_[back].weight = node.weight;
    graph_[back].transposed = true;
    give(rows, back);
  }

  void finish_leaf(NodeId id) {
    const Node node = graph_[id];
    const auto add_gradient = [&](Gradient::Kind kind, const std::string& tensor, NodeId value) {
      graph_.gradients.push_back(
          {.kind = kind, .tensor = "grad_" + tensor, .value = value, .first = node.first});
    };
    if (node.op == Op::previous) {
      for (Share& share : shares_[id])
        share.base = narrowed_.contains(share.base) ? narrowed_.at(share.base) : share.base;
      State& state = graph_.states[node.state];
      state.carry = name(sum_of_shares(id), "previous " + state.name, state.name);
    } else if (node.op == Op::joined) {
      const NodeId gradient = gradient_of(id);
      for (const std::string& side : {node.tensor, node.second_tensor})
        add_gradient(Gradient::Kind::joined, side, gradient);
    } else if (node.op == Op::rows) {
      add_gradient(Gradient::Kind::rows, node.tensor, as_derived(gradient_of(id)));
    } else if (node.op == Op::parameter) {
      add_gradient(Gradient::Kind::parameter, node.tensor, gradient_of(id));
    }
  }

  /// The peephole of a gate that the attributes leave out has a gradient of zero. A kernel may still multiply
  /// that gate's zeros by the state, which gives NaN after an overflow.
  void finish_unused_parameters(const std::vector<NodeId>& used) {
    const auto is_used = [&](NodeId id) { return std::find(used.begin(), used.end(), id) != used.end(); };
    for (NodeId id = 0; id < std::ssize(shares_); ++id) {
      if (graph_[id].op != Op::multiply) continue;
      const NodeId parameter = graph_[id].operands[0];
      const NodeId factor = graph_[id].operands[1];
      if (graph_[parameter].op != Op::parameter || is_used(parameter) || !is_used(factor)) continue;
      give(parameter, graph_.add({.width = graph_[id].width, .backward = true}), factor);
      finish_leaf(parameter);
    }
  }

  Graph& graph_;
  const Layer& layer_;
  std::vector<std::vector<Share>> shares_;                     ///< Of each forward node.
  std::vector<std::string> sites_;                             ///< The equation that each is a part of.
  std::map<NodeId, std::map<Index, NodeId>> block_gradients_;  ///< Of a whole value, by first column.
  std::map<NodeId, NodeId> narrowed_;
};

}  // namespace

void add_backward(Graph& graph, const Layer& layer) { Differentiator(graph, layer).run(); }

}  // namespace seqparity
