#include "oracle/sensitivity/linearisation.h"

#include <numeric>

#include "layers/network.h"
#include "oracle/sensitivity/roundings.h"

namespace seqparity::oracle {
namespace {

bool is_fed(const Node& node) {
  return node.op == Op::rows || node.op == Op::previous || node.op == Op::carried;
}

WeightView view_of(const Gradient& gradient, const Graph& graph) {
  if (gradient.kind == Gradient::Kind::weight) return gradient.weight;
  return {.rows = 1, .columns = graph[gradient.value].width, .first = gradient.first};
}

/// Without an input weight, the input still passes through a library's quantised product.
double input_error(const Case& subject, const Contract& contract) {
  if (contract.levels == 0 || subject.find("input_weight") != nullptr) return 0;
  Range range;
  range.include(subject.find("input"));
  range = range.with_any_signs();
  return data_error(contract, range) + permutation_error(contract) * range.high;
}

}  // namespace

Graph Linearisation::graph_for(const Case& part, const Sizes& sizes, const Contract& contract,
                               const Graph* equations, bool with_backward) {
  const Layer& layer = *part.layer;
  Graph graph = equations != nullptr ? *equations
                : contract.chunk > 0 ? chunk_graph(layer, part.attributes, sizes,
                                                   std::clamp<Index>(sizes['T'], 1, contract.chunk))
                                     : forward_graph(layer, part.attributes, sizes);
  if (with_backward && equations == nullptr) add_backward(graph, layer);
  return layer.hides_state() ? with_roundings(std::move(graph), contract) : graph;
}

Linearisation::Unit::Unit(const Linearisation& whole, int index, const Graph* equations)
    : part(whole.subject_.layer->parts[index]),
      subject(whole.subject_.layer->hides_state() ? whole.subject_ : part_of(whole.subject_, index)),
      own_graph(
          subject.layer->hides_state()
              ? Graph()
              : whole.with_anchors(graph_for(subject, sizes_of(part, *whole.subject_.layer, whole.sizes_),
                                             whole.contract_, equations, whole.with_backward_))),
      graph(subject.layer->hides_state() ? *equations : own_graph),
      steps(subject, whole.sizes_, graph),
      sites(graph, subject, whole.contract_, whole.radii_, steps.most_live(), index,
            whole.may_have_exact_backward_) {}

Linearisation::Linearisation(const Case& subject, const Result& result, const Contract& contract,
                             const Graph* equations, Progress progress, bool may_have_exact_backward)
    : subject_(subject),
      result_(result),
      sizes_(validate(subject)),
      contract_(contract),
      radii_(subject.layer->hides_state() ? inside_accumulators(contract) : contract),
      may_have_exact_backward_(may_have_exact_backward),
      progress_(std::move(progress)) {
  const Layer& layer = *subject.layer;
  for (const auto& entry : result)
    with_backward_ = with_backward_ || layer.tensor(entry.first).role == Role::gradient;
  if (layer.find_tensor("input") != nullptr) link_layers();
  for (int index = 0; index < std::ssize(layer.parts); ++index) {
    Unit& unit = units_.emplace_back(*this, index, equations);
    link_rows(unit);
    link_states(unit);
    for (Pass* pass : {&unit.forward, &unit.backward}) {
      std::vector<NodeId> roots = unit.graph.updated_states();
      for (const Link& sink : pass->sinks) roots.push_back(sink.node);
      for (const auto& [gradient, name] : pass->sums)
        roots.insert(roots.end(), {gradient->value, gradient->left >= 0 ? gradient->left : gradient->value});
      pass->order = evaluation_order(unit.graph, roots, false);
    }
    unit.is_in_forward.resize(unit.graph.size());
    for (const NodeId id : unit.forward.order) unit.is_in_forward[id] = true;
  }
  if (contract.levels > 0) find_ranges(equations);
}

/// The rows that a network hands from layer to layer.
void Linearisation::link_layers() {
  const Layer& layer = *subject_.layer;
  const Tensor& input = *subject_.find("input");
  const Index width = layer.shape_of(layer.tensor("hidden"), sizes_).back();
  for (int k = 0; k <= layer.depth(); ++k) {
    const Index columns = k == 0 ? input.columns() : width;
    layer_rows_.push_back(k == 0 ? &new_store(input.rows(), columns, &input, input_error(subject_, contract_))
                                 : &new_store(input.rows(), columns));
    if (!with_backward_) continue;
    layer_gradients_.push_back(
        &new_store(input.rows(), columns, k == layer.depth() ? subject_.find("grad_hidden") : nullptr));
  }
  add_view("hidden", *layer_rows_.back());
  if (with_backward_) add_view("grad_input", *layer_gradients_.front());
}

/// From the anchors, or else from a run without quantisation, whose ranges are right to first order.
void Linearisation::find_ranges(const Graph* equations) {
  Result shown;
  if (const Tensor* rows = anchor("hidden")) shown["hidden"] = *rows;
  Linearisation plain(subject_, shown, parse_contract("float32"), equations, {});
  plain.estimates();
  for (Unit& unit : units_) {
    Ranges& ranges = unit.sites.ranges;
    for (const Lanes& cell : plain.layer_rows_[unit.part.layer]->values.cells())
      ranges.input.include({cell[0], 0});
    for (const Lanes& cell : plain.layer_rows_[unit.part.layer + 1]->values.cells())
      ranges.state.include({cell[0], 0});
    ranges.state.include(unit.subject.find("h0"));
  }
}

double Linearisation::memory(const Case& subject) {
  const Layer& layer = *subject.layer;
  const Sizes sizes = validate(subject);
  const auto width = static_cast<double>(std::max(sizes['D'], sizes['P']));
  double weights = 0;
  for (const auto& [name, tensor] : subject.tensors)
    weights += layer.tensor(name).rows == Rows::shared ? static_cast<double>(tensor.size()) : 0;
  // A layer's rows and two states, their gradients, and the adjoints of them all; and the nodes of one step.
  const double parts = static_cast<double>(layer.parts.size());
  const double cells =
      (6 * static_cast<double>(sizes['T']) + 80 * static_cast<double>(sizes['N'])) * width * parts +
      2 * static_cast<double>(subject.find("input")->size());
  return sizeof(Lanes) * (2 * cells + 2 * weights);
}

/// The given values fill its last rows.
Linearisation::Store& Linearisation::new_store(Index rows, Index columns, const Tensor* given, double error) {
  Store& store = stores_.emplace_back(Store{Grid<Lanes>(rows, columns)});
  store.rounding = radii_.operand;
  store.error = error;
  if (given != nullptr) fill(store, rows - given->rows(), *given, false);
  return store;
}

/// A kernel may have gone on with more digits than an anchor has.
void Linearisation::fill(Store& store, Index first_row, const Tensor& given, bool is_anchor) {
  store.first_given = std::min(store.first_given, first_row);
  if (is_anchor) store.rounding = radii_.elem + radii_.operand;
  for (Index at = 0; at < given.size(); ++at) {
    Lanes& cell = store.values.row(first_row)[at] = {element(given, at)};
    const std::uint64_t site = stores_.size() << 40;
    const double underflow = is_anchor ? radii_.tiny : 0;
    add_rounding(cell,
                 radii_.given(cell[0]).likely + store.rounding * std::abs(cell[0]) + store.error + underflow,
                 site + at, site);
  }
}

const Tensor* Linearisation::anchor(std::string_view name) const {
  const bool is_hidden = name == "grad_input" && (sizes_.known('I') || subject_.initial.contains(name));
  return subject_.layer->is_network() || is_hidden ? nullptr : find(result_, name);
}

/// The gates' gradients become rows that are read.
Graph Linearisation::with_anchors(Graph graph) const {
  for (Node& node : graph.nodes) {
    if (node.op != Op::shown || anchor(node.tensor) == nullptr) continue;
    node.op = Op::rows;
    node.operands.clear();
  }
  return graph;
}

void Linearisation::add_view(const std::string& name, Store& store, std::vector<Index> rows) {
  if (!result_.contains(name)) return;
  if (rows.empty()) {
    rows.resize(std::min(result_.at(name).rows(), store.values.rows()));
    std::iota(rows.begin(), rows.end(), Index{0});
  }
  views_[name] = {&store, std::move(rows)};
}

void Linearisation::link_rows(Unit& unit) {
  const Graph& graph = unit.graph;
  const Index first = unit.part.side > 0 ? layer_rows_.back()->values.columns() / 2 : 0;
  const auto returned = [&](const std::string& name) -> Store& {
    Store& store = new_store(unit.steps.rows(), graph.chunk * result_.at(name).columns());
    add_view(name, store);
    return store;
  };
  Store* gates = nullptr;
  if (const Tensor* shown = anchor("grad_input"))
    fill(*(gates = &new_store(shown->rows(), shown->columns())), 0, *shown, true);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op != Op::rows || (node.backward && !with_backward_)) continue;
    if (node.tensor == "input") {
      unit.sources.emplace(id, Link{id, layer_rows_[unit.part.layer]});
    } else if (node.tensor == "grad_hidden") {
      unit.sources.emplace(id, Link{id, layer_gradients_[unit.part.layer + 1], At::own, first});
    } else if (node.tensor == "grad_input") {
      unit.sources.emplace(id, Link{id, gates, At::own, node.first});
    } else if (const Tensor* given = subject_.find(node.tensor)) {
      // Rows that are absent stay the zeros that Sites starts with.
      Store& store = new_store(unit.steps.rows(), node.width);
      fill(store, 0, *given, false);
      // Keys that fill up a chunk write nothing. Zeros would have a norm that is not exact.
      std::vector<Lanes>& cells = store.values.cells();
      const bool repeats = subject_.layer->tensor(node.tensor).content == Content::address;
      for (Index at = given->size(); repeats && at < std::ssize(cells); ++at)
        cells[at] = cells[at - given->columns()];
      unit.sources.emplace(id, Link{id, &store});
    }
  }
  for (const Output& output : graph.outputs) {
    if (output.tensor == "hidden") {
      unit.forward.sinks.push_back({output.parts[0], layer_rows_[unit.part.layer + 1], At::own, first});
    } else if (result_.contains(output.tensor)) {
      Store& store = returned(output.tensor);
      const At at = subject_.layer->tensor(output.tensor).rows == Rows::batch ? At::batch : At::own;
      for (Index k = 0; k < std::ssize(output.parts); ++k)
        unit.forward.sinks.push_back({output.parts[k], &store, at, k * graph[output.parts[k]].width});
    }
  }
  for (const Gradient& gradient : graph.gradients) {
    const bool of_input = gradient.kind == Gradient::Kind::rows;
    const std::string name = gradient.tensor + (of_input ? "" : unit.part.suffix);
    if (!with_backward_ || (!result_.contains(name) && !(of_input && unit.part.layer > 0))) continue;
    if (!of_input) unit.backward.sums.emplace_back(&gradient, name);
    if (of_input)
      unit.backward.sinks.push_back(
          {gradient.value, name == "grad_input" ? layer_gradients_[unit.part.layer] : &returned(name)});
  }
}

void Linearisation::link_states(Unit& unit) {
  const Graph& graph = unit.graph;
  const Steps& steps = unit.steps;
  for (int k = 0; k < std::ssize(graph.states); ++k) {
    const State& state = graph.states[k];
    for (const bool backward : {false, true}) {
      if (backward && !with_backward_) continue;
      Store& store = new_store(steps.rows() + steps.sequences(), graph[state.updated].width,
                               unit.subject.find(backward ? "grad_" + state.final : state.initial),
                               backward ? 0 : radii_.rules.contract().grid);
      for (NodeId id = 0; id < graph.size(); ++id) {
        if (graph[id].op == (backward ? Op::carried : Op::previous) && graph[id].state == k)
          unit.sources.emplace(id, Link{id, &store, backward ? At::after : At::before});
      }
      const Tensor* shown = backward ? nullptr : anchor(state.name);
      if (shown != nullptr) fill(store, 0, *shown, true);
      if (shown == nullptr && !backward) unit.forward.sinks.push_back({state.updated, &store});
      if (backward && state.carry >= 0) unit.backward.sinks.push_back({state.carry, &store});
      std::vector<Index> ends(steps.sequences());
      for (Index rank = 0; rank < steps.sequences(); ++rank)
        ends[steps.sequence(rank)] =
            backward ? row_of(unit, At::after, -1, rank) : row_of(unit, At::before, steps.length(rank), rank);
      add_view((backward ? "grad_" + state.initial : state.final) + unit.part.suffix, store, std::move(ends));
    }
  }
}

Index Linearisation::row_of(const Unit& unit, At at, Index step, Index rank) const {
  const Steps& steps = unit.steps;
  if (at == At::batch) return steps.batch_row(step, rank);
  step += at == At::before ? -1 : at == At::after ? 1 : 0;
  return step < 0 || step >= steps.length(rank) ? steps.rows() + steps.sequence(rank) : steps.row(step, rank);
}

/// Calls `use` with each element's position in the store and in the node.
template <class Use>
void Linearisation::each_element(const Unit& unit, const Link& link, Index step, const Use& use) const {
  const Index live = unit.steps.live(step);
  for (Index rank = 0; rank < live; ++rank) {
    const Index first = row_of(unit, link.at, step, rank) * link.store->values.columns() + link.first;
    for (Index j = 0; j < unit.graph[link.node].width; ++j) use(first + j, j * live + rank);
  }
}

void Linearisation::show_kinks(Unit& unit, Index step) {
  const Link& output = unit.forward.sinks.front();
  const Node& shown = unit.graph[output.node];
  const Tensor* rows = find(result_, "hidden");
  if (rows == nullptr || output.store != layer_rows_.back() || shown.op != Op::updated ||
      unit.graph[shown.operands[0]].function.kind != Activation::relu)
    return;
  std::vector<double> values(shown.width * unit.steps.live(step));
  each_element(unit, output, step, [&](Index from, Index to) { values[to] = element(*rows, from); });
  unit.sites.show(shown.operands[0], std::move(values));
}

void Linearisation::evaluate(Unit& unit, const Pass& pass, Index step, bool recording) {
  unit.sites.start(step, unit.steps.live(step), recording);
  if (&pass == &unit.backward) show_kinks(unit, step);
  const bool is_turning =
      &pass == &unit.backward && !recording && step + 1 == unit.steps.count() && layer_rows_.empty();
  for (const NodeId id : pass.order) {
    // Forward has just left its last step.
    if (is_turning && unit.is_in_forward[id]) continue;
    unit.sites.inherit_exactness(id);
    if (!is_fed(unit.graph[id])) unit.sites.evaluate(id);
    const auto source = unit.sources.find(id);
    if (source == unit.sources.end()) continue;
    each_element(unit, source->second, step,
                 [to = unit.sites.value(id), from = source->second.store->values.row(0)](Index i, Index j) {
                   to[j] = from[i];
                 });
  }
  // Backward takes about three times as long as forward.
  steps_done_ += &pass == &unit.backward ? 3 : 1;
  if (progress_)
    progress_(steps_done_ /
              static_cast<double>((with_backward_ ? 4 : 1) * unit.steps.count() * std::ssize(units_)));
}

/// False if a value may be NaN or overflow.
bool Linearisation::run(Unit& unit, bool backward, Estimates& estimates) {
  const Pass& pass = backward ? unit.backward : unit.forward;
  const Steps& steps = unit.steps;
  const bool one_by_one = subject_.attributes.schedule == Schedule::sequence;
  const Index stores = radii_.rules.contract().fused ? (one_by_one ? steps.sequences() : 1)
                                                     : (one_by_one ? steps.rows() : steps.count());
  std::vector<BatchSum> sums;
  sums.reserve(pass.sums.size());
  for (const auto& [gradient, name] : pass.sums)
    sums.emplace_back(radii_, view_of(*gradient, unit.graph), steps.rows(), stores);
  for (Index done = 0; done < steps.count(); ++done) {
    const Index step = backward ? steps.count() - 1 - done : done;
    evaluate(unit, pass, step, false);
    if (unit.sites.open() || unit.sites.lost_exact_backward()) return false;
    for (const Link& sink : pass.sinks) {
      each_element(unit, sink, step,
                   [from = unit.sites.value(sink.node), to = sink.store->values.row(0)](Index i, Index j) {
                     add_scaled(to[i], 1, from[j]);
                   });
    }
    for (std::size_t k = 0; k < sums.size(); ++k) {
      const Gradient& gradient = *pass.sums[k].first;
      sums[k].add(gradient.left >= 0 ? unit.sites.value(gradient.left) : nullptr,
                  unit.sites.value(gradient.value), steps.live(step));
    }
  }
  bool fits = true;
  for (std::size_t k = 0; k < sums.size(); ++k)
    fits = sums[k].finish(estimates.at(pass.sums[k].second)) && fits;
  if (!backward && !layer_rows_.empty()) note_growth(unit, pass.sinks.front());
  return fits;
}

void Linearisation::note_growth(const Unit& unit, const Link& link) {
  // Four spreads must show, and in chaos gradients are far less sharp than the states that they come from.
  const double coarsest = radii_.rules.contract().coarsest / (with_backward_ ? 256 : 8);
  for (Index step = 0; step < judgeable_steps_.value_or(unit.steps.count()); ++step) {
    double errors = 0, values = 0;
    each_element(unit, link, step, [&, cells = link.store->values.row(0)](Index at, Index /*unused*/) {
      errors += variance(cells[at]);
      values += cells[at][0] * cells[at][0];
    });
    if (!(errors <= coarsest * coarsest * values)) judgeable_steps_ = step;
  }
}

/// With roundings as nodes, a result has no narrow one left, but for a state that comes in 16 bits and a
/// gradient that is added to its buffer.
double Linearisation::last_roundoff(const std::string& name) const {
  const double own = radii_.elem + radii_.operand;
  if (!subject_.layer->hides_state()) return own;
  const bool is_state = subject_.layer->tensor(name).content == Content::state;
  if (is_state && contract_.narrowed == units_.front().graph.states.front().name) return kNarrowedRoundoff;
  const bool is_narrow =
      is_state ? size_of(result_.at(name).dtype()) == 2 || !contract_.fused : subject_.initial.contains(name);
  return is_narrow ? std::max(own, contract_.elem) : own;
}

/// What a buffer `held` may lie in the accumulator of a product.
Radius Linearisation::last_rounding(double roundoff, double computed, double held) const {
  const Graph& graph = units_.front().graph;
  const auto terms = static_cast<double>(
      2 + (sizes_.known('D') ? 4 * sizes_['D'] : graph[graph.states.front().updated].width));
  const double size = computed + held;
  const double underflow = roundoff > radii_.elem ? std::max(radii_.tiny, contract_.tiny) : radii_.tiny;
  const double last = roundoff * size + (size > 0 ? underflow : 0);
  return {2 * last + terms * radii_.acc * held,
          last + Radii::kSumWidth * std::sqrt(terms) * radii_.acc * held};
}

Estimates Linearisation::estimates() {
  Estimates estimates;
  for (const auto& [name, tensor] : result_) {
    std::vector<Estimate>& cells = estimates[name] = std::vector<Estimate>(tensor.size());
    const Tensor* before = find(subject_.initial, name);
    for (Index at = 0; before != nullptr && at < before->size(); ++at) cells[at].value = element(*before, at);
  }
  for (Unit& unit : units_) {
    if (!run(unit, false, estimates)) return {};
  }
  bool has_gradients = with_backward_;
  for (auto unit = units_.rbegin(); has_gradients && unit != units_.rend(); ++unit)
    has_gradients = run(*unit, true, estimates);

  for (const auto& [name, view] : views_) {
    auto estimate = estimates.at(name).begin();
    const auto end = estimates.at(name).end();
    const double roundoff = last_roundoff(name);
    for (const Index row : view.rows) {
      for (Index j = 0; j < view.store->values.columns() && estimate != end; ++j, ++estimate) {
        const Lanes& cell = view.store->values(row, j);
        const double held = std::abs(estimate->value) * (cell[0] != 0 ? 1 : 0);
        estimate->value += cell[0];
        estimate->variance = variance(cell);
        estimate->own = last_rounding(roundoff, std::abs(cell[0]), held);
      }
    }
  }
  std::erase_if(estimates, [&](const auto& entry) {
    return !has_gradients && subject_.layer->tensor(entry.first).role == Role::gradient;
  });
  return estimates;
}

/// The reverse of run(). Backward reads the forward nodes of its step, and pulls through them apart from what
/// forward pulls, which can only allow more.
void Linearisation::pull(Unit& unit, bool backward, const Probes& probes, Allowance& allowance) {
  const Pass& pass = backward ? unit.backward : unit.forward;
  Sites& sites = unit.sites;
  for (Index done = 0; done < unit.steps.count(); ++done) {
    const Index step = backward ? done : unit.steps.count() - 1 - done;
    evaluate(unit, pass, step, true);
    for (const Link& sink : pass.sinks) {
      each_element(unit, sink, step,
                   [to = sites.adjoint(sink.node), from = sink.store->adjoints.row(0)](Index i, Index j) {
                     add_scaled(to[j], 1, from[i]);
                   });
    }
    for (const auto& [gradient, name] : pass.sums) {
      if (!probes.contains(name)) continue;
      const bool has_left = gradient->left >= 0;
      BatchSum::pull(view_of(*gradient, unit.graph), probes.at(name),
                     has_left ? sites.value(gradient->left) : nullptr, sites.value(gradient->value),
                     unit.steps.live(step), has_left ? sites.adjoint(gradient->left) : nullptr,
                     sites.adjoint(gradient->value));
    }
    for (auto id = pass.order.rbegin(); id != pass.order.rend(); ++id) {
      if (!is_fed(unit.graph[*id])) sites.pull(*id, allowance);
      const auto source = unit.sources.find(*id);
      if (source == unit.sources.end()) continue;
      each_element(unit, source->second, step,
                   [from = sites.adjoint(*id), to = source->second.store->adjoints.row(0)](Index i, Index j) {
                     add_scaled(to[i], 1, from[j]);
                   });
    }
  }
}

Allowance Linearisation::allowance(const Probes& probes, const Estimates& estimates) {
  Allowance allowance;
  steps_done_ = 0;
  for (Store& store : stores_) store.adjoints = Grid<Lanes>(store.values.rows(), store.values.columns());
  bool of_gradients = false;
  for (const auto& [name, weights] : probes) {
    of_gradients = of_gradients || subject_.layer->tensor(name).role == Role::gradient;
    const auto view = views_.find(name);
    for (Index at = 0; at < std::ssize(weights); ++at) {
      allowance.add(weights[at], estimates.at(name)[at].own);
      if (view == views_.end()) continue;
      Grid<Lanes>& adjoints = view->second.store->adjoints;
      add_scaled(adjoints(view->second.rows[at / adjoints.columns()], at % adjoints.columns()), 1,
                 weights[at]);
    }
  }
  for (auto unit = units_.begin(); of_gradients && unit != units_.end(); ++unit)
    pull(*unit, true, probes, allowance);
  for (auto unit = units_.rbegin(); unit != units_.rend(); ++unit) pull(*unit, false, probes, allowance);
  for (const Store& store : stores_) {
    for (Index row = store.first_given; row < store.values.rows(); ++row) {
      for (Index j = 0; j < store.values.columns(); ++j) {
        const double value = store.values(row, j)[0];
        const double radius =
            radii_.given(value).worst + store.rounding * std::abs(value) + store.error + radii_.tiny;
        allowance.add(store.adjoints(row, j), {radius, radius});
      }
    }
  }
  return allowance;
}

}  // namespace seqparity::oracle
