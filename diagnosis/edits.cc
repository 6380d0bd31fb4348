#include "diagnosis/edits.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.h"
#include "diagnosis/equation_text.h"

namespace seqparity::diagnosis {
namespace {

/// A place in the equations that holds a value.
struct Place {
  enum class Kind : std::uint8_t { operand, equation, output, gradient, gradient_left };
  Kind kind = Kind::operand;
  int owner = 0;  ///< A node, or the position of an output or a gradient.
  std::size_t slot = 0;
  NodeId value = -1;
  std::string key;

  bool in_node() const { return kind == Kind::operand || kind == Kind::equation; }

  /// Puts make(its value) there.
  void change(Graph& graph, const std::function<NodeId(NodeId)>& make) const {
    const NodeId made = make(kind == Kind::equation ? detach(graph, owner) : value);
    if (in_node()) graph[owner].operands[slot] = made;
    if (kind == Kind::output) graph.outputs[owner].parts[slot] = made;
    if (kind == Kind::gradient) graph.gradients[owner].value = made;
    if (kind == Kind::gradient_left) graph.gradients[owner].left = made;
  }
};

/// A named value or a result, with all that is written out in it.
struct Statement {
  std::string site;
  std::vector<NodeId> nodes;
  std::vector<Place> places;
};

NodeId add_node(Graph& graph, bool backward, Op op, std::vector<NodeId> operands,
                Activation function = Activation::identity) {
  const NodeId id = graph.add(op, std::move(operands));
  graph[id].backward = backward;
  graph[id].function = ActivationFunction::of(function);
  return id;
}

NodeId add_constant(Graph& graph, bool backward, NodeId like, double number) {
  return graph.add({.width = graph[like].width, .number = number, .backward = backward});
}

/// It only hands its first operand on.
bool is_alias(const Node& node) { return node.op == Op::updated || node.op == Op::shown; }

class Editor {
 public:
  Editor(const Graph& graph, const Case& subject, bool backward)
      : graph_(graph),
        subject_(subject),
        backward_(backward),
        writer_(graph, *subject.layer),
        claimed_(graph.size()) {
    std::vector<NodeId> roots;
    for (const State& state : graph.states) {
      roots.push_back(state.updated);
      if (backward) roots.push_back(state.carry);
    }
    for (const Output& output : graph.outputs)
      roots.insert(roots.end(), output.parts.begin(), output.parts.end());
    for (const Gradient& gradient : graph.gradients) roots.push_back(gradient.value);
    const std::vector<NodeId> order = evaluation_order(graph, roots, false);
    find_values(order);
    for (const NodeId id : order) {
      if (graph[id].name.empty() || graph[id].backward != backward) continue;
      statements_.push_back({graph[id].site});
      claim(id, graph[id].name);
      statements_.back().places.push_back({Place::Kind::equation, id, 0, id, graph[id].name});
    }
    backward ? add_gradients() : add_outputs();
  }

  std::vector<Edit> edits(EditKind kind, const std::string& site) && {
    for (const Statement& statement : statements_) {
      if (!site.empty() && statement.site != site) continue;
      site_ = statement.site;
      if (kind == EditKind::move) add_moves(statement);
      if (kind == EditKind::move) add_moved_factors(statement);
      for (const NodeId id : kind == EditKind::replace ? statement.nodes : std::vector<NodeId>())
        add_other_operations(id);
      for (const Place& place : statement.places) {
        if (place.kind != Place::Kind::equation) add_at(place, kind);
      }
      if (kind == EditKind::replace) add_renamings(statement);
    }
    // A whole value that is wrong is more likely wrong where it is used, so these come last.
    for (const Statement& statement : statements_) {
      site_ = statement.site;
      const bool asked = (site.empty() || statement.site == site) && !statement.places.empty();
      if (asked && statement.places.back().kind == Place::Kind::equation)
        add_at(statement.places.back(), kind);
    }
    std::stable_partition(edits_.begin(), edits_.end(), [](const Edit& edit) { return !edit.far_fetched; });
    return std::move(edits_);
  }

 private:
  bool is_absent(NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op::multiply && !node.backward)
      return is_absent(node.operands[0]) || is_absent(node.operands[1]);
    return (node.op == Op::parameter || node.op == Op::rows) && subject_.find(node.tensor) == nullptr;
  }

  /// What a variable of a kernel is likely to hold.
  bool is_variable(NodeId id) const {
    return graph_[id].operands.empty() || !graph_[id].name.empty() || is_alias(graph_[id]);
  }

  /// The values that could stand in for another: each once, the variables first.
  void find_values(const std::vector<NodeId>& order) {
    texts_.resize(graph_.size());
    cones_.resize(graph_.size());
    for (const NodeId id : order) {
      texts_[id] = writer_.reference(id);
      cones_[id].insert(id);
      for (const NodeId operand : graph_[id].operands)
        cones_[id].insert(cones_[operand].begin(), cones_[operand].end());
    }
    std::set<std::string> known;
    for (const bool variables : {true, false}) {
      // From the last, so that a value is read through what anchors it.
      for (auto id = order.rbegin(); id != order.rend(); ++id) {
        if (is_variable(*id) == variables && graph_[*id].op != Op::constant && !is_absent(*id) &&
            known.insert(texts_[*id]).second)
          values_.push_back(*id);
      }
    }
  }

  void claim(NodeId id, const std::string& statement) {
    if (claimed_[id] != 0) return;
    claimed_[id] = 1;
    statements_.back().nodes.push_back(id);
    const Node& node = graph_[id];
    for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
      const NodeId operand = node.operands[slot];
      if (node.op != Op::block)
        add_place({Place::Kind::operand, id, slot, operand,
                   text(statement, ": ", writer_.formula(id), " #", slot)});
      claim_part(operand, statement);
    }
  }

  void claim_part(NodeId id, const std::string& statement) {
    if (!is_variable(id) && graph_[id].backward == backward_ && !is_absent(id)) claim(id, statement);
  }

  void add_place(Place place) {
    if (!is_absent(place.value)) statements_.back().places.push_back(std::move(place));
  }

  void add_outputs() {
    for (int k = 0; k < std::ssize(graph_.outputs); ++k) {
      const Output& output = graph_.outputs[k];
      if (subject_.layer->tensor(output.tensor).content == Content::intermediate) continue;
      statements_.push_back({output.tensor});
      add_place({Place::Kind::output, k, 0, output.parts[0], "output " + output.tensor});
    }
  }

  void add_gradients() {
    for (int k = 0; k < std::ssize(graph_.gradients); ++k) {
      const Gradient& gradient = graph_.gradients[k];
      const std::string key = text(gradient.tensor, " ", texts_[gradient.value]);
      statements_.push_back({gradient.tensor});
      add_place({Place::Kind::gradient, k, 0, gradient.value, key});
      claim_part(gradient.value, gradient.tensor);
      if (gradient.kind != Gradient::Kind::weight) continue;
      add_place({Place::Kind::gradient_left, k, 0, gradient.left, key + " left"});
    }
  }

  void add(std::string key, std::function<void(Graph&, double)> apply, std::optional<double> neutral = {}) {
    edits_.push_back({site_, std::move(key), neutral, std::move(apply)});
  }

  /// An edit that puts make(graph, the old value) in a place.
  template <class Make>
  void add_at(const Place& place, const std::string& what, const Make& make) {
    add(text(place.key, " -> ", what),
        [place = Place{place.kind, place.owner, place.slot, place.value}, make](Graph& graph, double) {
          place.change(graph, [&](NodeId old) { return make(graph, old); });
        });
  }

  void add_at(const Place& place, EditKind kind) {
    if (kind == EditKind::replace) add_replacements(place);
    if (kind == EditKind::fit) add_constants(place);
    if (kind == EditKind::insert) add_insertions(place);
  }

  bool can_stand_in(NodeId value, const Place& place) const {
    return graph_[value].width == graph_[place.value].width &&
           (!place.in_node() || !cones_[value].contains(place.owner));
  }

  void add_replacements(const Place& place) {
    const bool backward = backward_;
    const Op reader = place.kind == Place::Kind::operand ? graph_[place.owner].op : Op::sum;
    if (place.kind != Place::Kind::equation) {
      const double dropped = reader == Op::multiply || reader == Op::contraction ? 1 : 0;
      add_at(place, "dropped",
             [=](Graph& graph, NodeId old) { return add_constant(graph, backward, old, dropped); });
    }
    for (const NodeId value : values_) {
      if (can_stand_in(value, place) && texts_[value] != texts_[place.value]) {
        add_at(place, texts_[value], [value](Graph&, NodeId) { return value; });
        edits_.back().far_fetched = !is_variable(value);
      }
      if (can_stand_in(value, place) && graph_[value].attribute == "gate_activation" &&
          !graph_[value].backward && value != place.value) {
        add_at(place, "1 - " + texts_[value],
               [=](Graph& graph, NodeId) { return add_node(graph, backward, Op::complement, {value}); });
      }
    }
    if (place.kind == Place::Kind::gradient_left) {
      add(place.key + " transposed", [k = place.owner](Graph& graph, double) {
        graph.gradients[k].weight = read_transposed(graph.gradients[k].weight);
      });
    }
    add_at(place, "1 - x",
           [=](Graph& graph, NodeId old) { return add_node(graph, backward, Op::complement, {old}); });
    for (const Activation function : {Activation::sigmoid, Activation::tanh, Activation::relu}) {
      add_at(place, text(name_of(function), "(x)"), [=](Graph& graph, NodeId old) {
        return add_node(graph, backward, Op::activate, {old}, function);
      });
    }
    const Node& held = graph_[place.value];
    if (!subject_.layer->recurrent || held.backward || held.name.empty() ||
        place.kind == Place::Kind::equation)
      return;
    add_at(place, "of the previous step", [](Graph& graph, NodeId old) {
      const int state = static_cast<int>(graph.states.size());
      const NodeId previous = graph.add({.op = Op::previous, .width = graph[old].width, .state = state});
      const NodeId updated =
          graph.add({.op = Op::updated, .width = graph[old].width, .operands = {old}, .state = state});
      graph.states.push_back({graph[old].name, "", "", previous, updated});
      return previous;
    });
  }

  static WeightView read_transposed(WeightView view) {
    view.column_stride = view.rows;
    view.row_stride = 1;
    return view;
  }

  void add_other_operations(NodeId id) {
    const Node& node = graph_[id];
    const std::string key = text(site_, ": ", writer_.formula(id), " becomes ");
    const auto become = [&](const std::string& what, Op op) {
      add(key + what, [=](Graph& graph, double) { graph[id].op = op; });
    };
    if (node.op == Op::multiply || node.op == Op::subtract) become("a sum", Op::sum);
    if (node.op == Op::add) become("a product", Op::multiply);
    if (node.op == Op::product)
      add(key + "transposed",
          [=](Graph& graph, double) { graph[id].weight = read_transposed(graph[id].weight); });
    for (Index first = 0; node.op == Op::block && first < graph_[node.operands[0]].width;
         first += node.width) {
      if (first != node.first)
        add(text(key, "block ", first / node.width), [=](Graph& graph, double) { graph[id].first = first; });
    }
    if (node.op != Op::activate && node.op != Op::chain) return;
    using enum Activation;
    for (const Activation function : {identity, sigmoid, tanh, relu, hard_sigmoid, softsign}) {
      if (function == node.function.kind) continue;
      add(text(key, name_of(function)),
          [=](Graph& graph, double) { graph[id].function = ActivationFunction::of(function); });
    }
  }

  /// Within one equation: a variable that stands in several places is another in all, or two are exchanged.
  void add_renamings(const Statement& statement) {
    std::map<NodeId, std::vector<Place>> uses;
    for (const Place& place : statement.places) {
      if (place.kind == Place::Kind::operand &&
          (is_variable(place.value) || graph_[place.value].backward != backward_))
        uses[place.value].push_back(place);
    }
    const auto put = [](Graph& graph, const std::vector<Place>& places, NodeId value) {
      for (const Place& place : places) graph[place.owner].operands[place.slot] = value;
    };
    const auto fits_all = [&](NodeId value, const std::vector<Place>& places) {
      return std::all_of(places.begin(), places.end(),
                         [&](const Place& place) { return can_stand_in(value, place); });
    };
    for (const auto& use : uses) {
      const NodeId old = use.first;
      const std::vector<Place>& places = use.second;
      for (const NodeId value : values_) {
        if (value == old || !fits_all(value, places)) continue;
        const std::string key = text(places.front().key, " everywhere -> ", texts_[value]);
        if (places.size() > 1) add(key, [=](Graph& graph, double) { put(graph, places, value); });
        if (value < old || !uses.contains(value) || !fits_all(old, uses.at(value))) continue;
        add(key + " and back", [=, others = uses.at(value)](Graph& graph, double) {
          put(graph, places, value);
          put(graph, others, old);
        });
      }
      for (const Activation function : {Activation::sigmoid, Activation::tanh}) {
        if (places.size() < 2) continue;
        add(text(places.front().key, " everywhere -> ", name_of(function)),
            [=, backward = backward_](Graph& graph, double) {
              put(graph, places, add_node(graph, backward, Op::activate, {old}, function));
            });
      }
    }
  }

  void add_moves(const Statement& statement) {
    const bool backward = backward_;
    for (const Place& from : statement.places) {
      if (from.kind != Place::Kind::operand) continue;
      const Node& node = graph_[from.owner];
      const bool unary = node.op == Op::activate || node.op == Op::complement;
      if (!unary && node.op != Op::multiply && node.op != Op::sum && node.op != Op::add) continue;
      for (const Place& to : statement.places) {
        const bool same_node = to.kind == Place::Kind::operand && to.owner == from.owner;
        const bool own_value = to.value == from.owner;
        if (same_node || own_value || graph_[to.value].width != node.width ||
            (!unary && !can_stand_in(from.value, to)))
          continue;
        add(text(from.key, " moves to ", to.key),
            [=, op = node.op, function = node.function](Graph& graph, double) {
              if (unary) graph[from.owner].op = Op::sum;
              if (!unary)
                from.change(graph, [&](NodeId old) {
                  return add_constant(graph, backward, old, op == Op::multiply ? 1 : 0);
                });
              to.change(graph, [&](NodeId old) {
                const NodeId moved = add_node(graph, backward, op == Op::add ? Op::sum : op,
                                              unary ? std::vector{old} : std::vector{from.value, old});
                graph[moved].function = function;
                return moved;
              });
            });
      }
    }
  }

  /// A factor that a whole head shares scales another value of the same shape, in any equation.
  void add_moved_factors(const Statement& statement) {
    for (const NodeId id : statement.nodes) {
      const Node& node = graph_[id];
      if (node.op != Op::contraction || !node.contraction.only_scales() ||
          graph_[node.operands[1]].width != node.width)
        continue;
      for (const Statement& other : statements_) {
        for (const Place& to : other.places) {
          if (graph_[to.value].width != node.width ||
              (to.in_node() && (to.owner == id || cones_[node.operands[0]].contains(to.owner))))
            continue;
          add(text(writer_.formula(id), ": its factor moves to ", to.key), [=](Graph& graph, double) {
            graph[id].op = Op::sum;
            graph[id].operands.erase(graph[id].operands.begin());
            to.change(graph, [&](NodeId old) {
              return graph.add({.op = Op::contraction,
                                .width = node.width,
                                .operands = {node.operands[0], old},
                                .contraction = node.contraction,
                                .precision = node.precision,
                                .backward = node.backward});
            });
          });
        }
      }
    }
  }

  void add_constants(const Place& place) {
    for (const Op op : {Op::multiply, Op::sum}) {
      add(
          place.key + (op == Op::sum ? " + constant" : " * constant"),
          [=, backward = backward_](Graph& graph, double constant) {
            place.change(graph, [&](NodeId old) {
              const NodeId number = add_constant(graph, backward, old, constant);
              return add_node(graph, backward, op,
                              op == Op::sum ? std::vector{old, number} : std::vector{number, old});
            });
          },
          op == Op::sum ? 0 : 1);
    }
  }

  void add_insertions(const Place& place) {
    const bool backward = backward_;
    const Op reader = place.kind == Place::Kind::operand ? graph_[place.owner].op : Op::constant;
    for (const NodeId value : values_) {
      if (!can_stand_in(value, place)) continue;
      for (const Op op : {Op::multiply, Op::sum}) {
        // It comes to the same as at the node's own place.
        if (op == reader || (op == Op::sum && reader == Op::add)) continue;
        add_at(place, text(op == Op::sum ? "x + " : "x * ", texts_[value]),
               [=](Graph& graph, NodeId old) { return add_node(graph, backward, op, {old, value}); });
      }
    }
  }

  const Graph& graph_;
  const Case& subject_;
  bool backward_;
  EquationWriter writer_;
  std::vector<std::string> texts_;
  std::vector<std::set<NodeId>> cones_;  ///< What each node depends on, itself included.
  std::vector<NodeId> values_;
  std::vector<char> claimed_;
  std::vector<Statement> statements_;
  std::string site_;
  std::vector<Edit> edits_;
};

void rewrite(Graph& graph, NodeId id, Op op, std::vector<NodeId> operands) {
  graph[id].op = op;
  graph[id].operands = std::move(operands);
}

}  // namespace

NodeId detach(Graph& graph, NodeId id) {
  Node moved = graph[id];
  graph[id] = {.op = Op::sum,
               .width = moved.width,
               .operands = {graph.size()},
               .name = moved.name,
               .site = moved.site,
               .precision = moved.precision,
               .backward = moved.backward};
  moved.name.clear();
  return graph.add(std::move(moved));
}

Graph spelled_out(Graph graph, bool backward) {
  // A kernel may get the gates' gradients right in one product and wrong in another.
  for (Gradient& gradient : graph.gradients) {
    if (graph[gradient.value].op == Op::concat) gradient.value = graph.add(graph[gradient.value]);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    // What narrows a gradient holds only for the right equations.
    for (NodeId& operand : graph[id].operands)
      operand = graph[operand].op == Op::narrowed ? graph[operand].operands[0] : operand;
    const Node node = graph[id];
    if (node.backward != backward) continue;
    const auto add = [&](Op op, std::vector<NodeId> operands) {
      return add_node(graph, backward, op, std::move(operands));
    };
    const bool smooth = node.function.kind == Activation::sigmoid || node.function.kind == Activation::tanh;
    if (node.op == Op::blend) {
      const NodeId kept = add(Op::multiply, {add(Op::complement, {node.operands[2]}), node.operands[0]});
      rewrite(graph, id, Op::add, {kept, add(Op::multiply, {node.operands[2], node.operands[1]})});
    } else if (node.op == Op::chain && smooth) {
      rewrite(
          graph, id, Op::multiply,
          {node.operands[0], add_node(graph, backward, Op::slope, {node.operands[2]}, node.function.kind)});
    } else if (node.op == Op::slope && smooth) {
      const NodeId y = node.operands[0];
      node.function.kind == Activation::sigmoid
          ? rewrite(graph, id, Op::multiply, {y, add(Op::complement, {y})})
          : rewrite(graph, id, Op::complement, {add(Op::multiply, {y, y})});
    }
  }
  return graph;
}

std::vector<Edit> edits_of(const Graph& graph, const Case& subject, bool backward, EditKind kind,
                           const std::string& site) {
  return Editor(graph, subject, backward).edits(kind, site);
}

}  // namespace seqparity::diagnosis
