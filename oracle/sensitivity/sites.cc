#include "oracle/sensitivity/sites.h"

#include <cblas.h>
#include <utility>

#include "oracle/activation.h"
#include "reference/activation.h"

namespace seqparity::oracle {
namespace {

/// A kernel's value may lie this many spreads from the exact one.
constexpr double kSpreadsToAKink = 4;

Radius widened(Radius radius, double more) { return {radius.worst + more, radius.likely + more}; }

/// The second-order term of a product of two values that are both off.
double cross_term(const Lanes& a, const Lanes& b) {
  return kSpreadsOfCurvature * kSpreadsOfCurvature * spread(a) * spread(b);
}

bool is_smooth(Activation kind) { return kind == Activation::sigmoid || kind == Activation::tanh; }
bool is_view(Op op) {
  return op == Op::block || op == Op::updated || op == Op::shown || op == Op::narrowed || op == Op::frozen;
}
bool is_sum(Op op) { return op == Op::sum || op == Op::add; }

/// How far a function strays from its tangent, out to where a kink may still be met.
template <class Function>
double remainder_of(const Function& function, const Lanes& x, double value, double slope) {
  const double reach = kSpreadsToAKink * spread(x);
  return std::max(std::abs(function(x[0] + reach) - value - slope * reach),
                  std::abs(function(x[0] - reach) - value + slope * reach));
}

}  // namespace

Sites::Sites(const Graph& graph, const Case& subject, const Contract& contract, const Radii& radii,
             Index most_live, std::uint64_t salt, bool may_have_exact_backward)
    : graph_(graph),
      subject_(subject),
      contract_(contract),
      radii_(radii),
      salt_(salt << 48),
      nodes_(graph.size()),
      most_live_(most_live),
      has_exact_backward_(may_have_exact_backward) {
  for (NodeId id = 0; id < graph.size(); ++id) describe(id);
  if (subject.layer->hides_state()) find_exact_passes();
  for (const State& state : graph.states)
    nodes_[nodes_[state.updated].owner].grid = radii.rules.contract().grid;
  for (NodeId id = 0; id < graph.size(); ++id) {
    // A kernel may add a carried gradient's own terms to the same accumulator.
    const NodeId carry = graph[id].op == Op::carried ? graph.states[graph[id].state].carry : -1;
    if (carry >= 0) nodes_[id].terms = nodes_[carry].terms;
    double& longest = longest_.at(graph[id].backward ? 1 : 0);
    longest = std::max(longest, nodes_[id].terms);
  }
}

bool Sites::interprets(const Graph& graph) {
  return std::none_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    return node.op == Op::joined || node.op == Op::returned || node.op == Op::outer || node.weight.tile != 0;
  });
}

void Sites::describe(NodeId id) {
  if (nodes_[id].owner >= 0) return;
  const Node& node = graph_[id];
  Held& held = nodes_[id];
  held.owner = id;
  for (const NodeId operand : node.operands) describe(operand);
  held.zero = node.op == Op::parameter && subject_.find(node.tensor) == nullptr;
  if (node.op == Op::multiply) held.zero = nodes_[node.operands[0]].zero || nodes_[node.operands[1]].zero;
  if (node.op == Op::product) {
    held.weight = weight_for(node.weight);
    held.terms = static_cast<double>(graph_[node.operands[0]].width);
  }
  if (node.op == Op::contraction) held.terms = static_cast<double>(node.contraction.terms());
  if (node.op == Op::rounded) held.terms = nodes_[node.operands[0]].terms;
  if (is_sum(node.op)) {
    held.terms = 0;
    for (const NodeId term : node.operands) held.terms += nodes_[term].zero ? 0 : nodes_[term].terms;
  }
  if (!is_view(node.op)) return held.values.resize(node.width * most_live_);
  const Held& whole = nodes_[node.operands[0]];
  held.owner = whole.owner;
  held.first = whole.first + (node.op == Op::block ? node.first : 0);
  held.terms = node.op == Op::block ? whole.terms : 1;
}

int Sites::weight_for(const WeightView& view) {
  for (int known = 0; known < std::ssize(weights_); ++known) {
    if (weights_[known].view == view) return known;
  }
  const Tensor& tensor = *subject_.find(view.tensor);
  const DType storage = radii_.rules.contract().storage;
  Weight& weight = weights_.emplace_back(Weight{.view = view, .rounding = 2 * radii_.operand});
  weight.error = weight_error(radii_.rules.contract(), subject_, view.tensor);
  weight.values.reserve(view.rows * view.columns);
  weight.squares.reserve(view.rows * view.columns);
  for (Index i = 0; i < view.rows; ++i) {
    for (Index j = 0; j < view.columns; ++j) {
      const double value = weight.values.emplace_back(element(tensor, view.at(i, j)));
      weight.squares.push_back(value * value);
      if (tensor.dtype() != storage && round_to(storage, value) != value)
        weight.rounding = 2 * radii_.operand + radii_.elem;
    }
  }
  return static_cast<int>(weights_.size()) - 1;
}

void Sites::start(Index step, Index live, bool recording) {
  step_key_ = static_cast<std::uint64_t>(step) * 0xd6e8feb86659fd93;
  step_ = step;
  live_ = live;
  for (Held& held : nodes_) {
    if (recording && !recording_) held.evaluated_for = -1;
    if (!recording) continue;
    held.adjoints.assign(held.values.size() / most_live_ * live, Lanes{});
    held.sites.resize(held.values.size());
  }
  recording_ = recording;
}

void Sites::show(NodeId id, std::vector<double> values) {
  shown_node_ = id;
  shown_ = std::move(values);
}

void Sites::settle(NodeId id, Index at, Site site, Lanes& out) {
  out[0] = site.value;
  if (const double grid = nodes_[id].grid; grid > 0) {
    // Truncation is rounding with a lean of half a step.
    site.radius = {site.radius.worst + grid, site.radius.likely + grid / 2};
    site.bias += grid / 2;
  }
  if (site.bias > 0) add_bias(out, site.bias, site_of(id));
  const bool is_inexact_zero = site.value == 0 && (site.radius.worst > 0 || out != Lanes{});
  if (site.radius.likely != 0) add_rounding(out, site.radius.likely, place_of(id, at), site_of(id));
  // It may underflow in a kernel, and without a spread it would be taken for exact from here on.
  if (is_inexact_zero && spread(out) < radii_.tiny / 2) {
    site.radius = widened(site.radius, radii_.tiny);
    add_rounding(out, radii_.tiny, place_of(id, at), site_of(id));
  }
  open_ = open_ || !(std::abs(site.value) < radii_.rules.contract().huge / 4);
  if (recording_) nodes_[id].sites[at] = site;
}

/// `compute` gets the element's position and its operands.
template <int kOperands, class Compute>
void Sites::each(NodeId id, const Compute& compute) {
  const std::vector<NodeId>& operands = graph_[id].operands;
  const Lanes* a = value(operands[0]);
  const Lanes* b = value(operands[std::min(1, kOperands - 1)]);
  const Lanes* c = value(operands[kOperands - 1]);
  Lanes* out = value(id);
  for (Index at = 0, count = graph_[id].width * live_; at < count; ++at) {
    const Site site = compute(at, a[at], b[at], c[at]);
    Lanes result{};
    add_scaled(result, site.slopes[0], a[at]);
    if constexpr (kOperands > 1) add_scaled(result, site.slopes[1], b[at]);
    if constexpr (kOperands > 2) add_scaled(result, site.slopes[2], c[at]);
    settle(id, at, site, result);
    out[at] = result;
  }
}

void Sites::evaluate(NodeId id) {
  using In = const Lanes&;
  const Node& node = graph_[id];
  if (is_view(node.op) || nodes_[id].zero) return;
  switch (node.op) {
    case Op::constant:
    case Op::parameter:
      return parameter(id);
    case Op::concat: {
      Lanes* out = value(id);
      for (const NodeId part : node.operands) out = std::copy_n(value(part), graph_[part].width * live_, out);
      return;
    }
    case Op::product:
      return product(id);
    case Op::contraction:
      return contraction(id);
    case Op::inverse:
      return inverse(id);
    case Op::rounded:
      return rounded(id);
    case Op::exp:
    case Op::rsqrt:
      return each<1>(id, [&](Index, In a, In, In) { return elementary(node.op, a); });
    case Op::subtract:
      return each<2>(id, [&](Index, In a, In b, In) {
        return Site{a[0] - b[0], radii_.formula(a[0] - b[0], std::abs(a[0]) + std::abs(b[0]), 4), {1, -1}};
      });
    case Op::multiply:
      return each<2>(id, [&](Index, In a, In b, In) {
        const double y = a[0] * b[0];
        return Site{y, widened(radii_.formula(y, std::abs(y), 1), cross_term(a, b)), {b[0], a[0]}};
      });
    case Op::complement:
      return each<1>(id, [&](Index, In a, In, In) {
        return Site{1 - a[0], radii_.formula(1 - a[0], 1 + std::abs(a[0]), 4), {-1}};
      });
    case Op::blend:
      return each<3>(id, [&](Index, In a, In b, In c) {
        const double y = (1 - c[0]) * a[0] + c[0] * b[0];
        const double big = (1 + std::abs(c[0])) * (std::abs(a[0]) + std::abs(b[0]));
        return Site{y,
                    widened(radii_.formula(y, big, 4), cross_term(a, c) + cross_term(b, c)),
                    {1 - c[0], c[0], b[0] - a[0]}};
      });
    case Op::clip:
      return each<1>(id, [&](Index, In a, In, In) {
        const auto clip = [&](double x) { return std::clamp(x, -node.number, node.number); };
        const double slope = std::abs(a[0]) < node.number ? 1 : 0;
        const double radius =
            clipped(radii_.rules, node.number, {a[0], 0}).rad + remainder_of(clip, a, clip(a[0]), slope);
        return Site{clip(a[0]), {radius, radius}, {slope}};
      });
    case Op::inside:
      return each<1>(id, [&](Index, In a, In, In) {
        const Ball slope = clip_slope(radii_.rules, node.number, {a[0], kSpreadsToAKink * spread(a)});
        return Site{slope.mid, {slope.rad, slope.rad}};
      });
    case Op::activate:
      return activate(id);
    case Op::slope:
    case Op::chain:
      return slope(id);
    default:
      return sum(id);
  }
}

/// Its error is the same at every step. A library's two biases are two terms, which may cancel.
void Sites::parameter(NodeId id) {
  const Node& node = graph_[id];
  if (std::exchange(nodes_[id].evaluated_for, live_) == live_) return;
  const Tensor* tensor = node.op == Op::parameter ? subject_.find(node.tensor) : nullptr;
  for (Index j = 0; j < node.width; ++j) {
    Site site{tensor != nullptr    ? element(*tensor, node.first + j)
              : node.table.empty() ? node.number
                                   : node.table[j]};
    site.radius = radii_.given(site.value);
    if (node.tensor == "bias" && subject_.has_bias_parts(node.first + j)) {
      const double one = subject_.bias_parts.get(node.first + j);
      const double other = subject_.bias_parts.get(tensor->size() + node.first + j);
      const double size = std::abs(one) + std::abs(other);
      site = {one + other,
              {(3 * radii_.elem + longest_[0] * radii_.acc) * size,
               (radii_.elem + radii_.acc * std::sqrt(longest_[0])) * size}};
    }
    Lanes lanes{site.value};
    if (site.radius.likely != 0) add_with_signs(lanes, site.radius.likely, signs_for(site_of(id) + j));
    std::fill_n(value(id) + j * live_, live_, lanes);
    if (recording_) std::fill_n(&nodes_[id].sites[j * live_], live_, site);
  }
}

void Sites::multiply_by(const Node& node, const std::vector<double>& weight, bool transposed,
                        const double* from, Index columns, double* to, bool adds) const {
  const auto rows = static_cast<int>(node.weight.rows);
  const auto width = static_cast<int>(node.weight.columns);
  const auto count = static_cast<int>(columns);
  cblas_dgemm(CblasRowMajor, transposed ? CblasNoTrans : CblasTrans, CblasNoTrans, transposed ? rows : width,
              count, transposed ? width : rows, 1, weight.data(), width, from, count, adds ? 1 : 0, to,
              count);
}

const Lanes* Sites::quantised_data(NodeId product) {
  const NodeId id = graph_[product].operands[0];
  if (radii_.rules.contract().levels == 0) return value(id);
  data_.assign(value(id), value(id) + graph_[id].width * live_);
  Range range = graph_[id].op == Op::rows ? ranges.input : ranges.state;
  for (const Lanes& each : data_) range.include({each[0], 0});
  const double error = nodes_[product].data_error = data_error(radii_.rules.contract(), range);
  for (Index at = 0; at < std::ssize(data_); ++at) {
    if (data_[at] != Lanes{}) add_rounding(data_[at], error, ~place_of(id, at), site_of(id));
  }
  return data_.data();
}

void Sites::product(NodeId id) {
  const Node& node = graph_[id];
  const Weight& weight = weights_[nodes_[id].weight];
  const Lanes* from = quantised_data(id);
  Lanes* out = value(id);
  operand_squares_.resize(graph_[node.operands[0]].width * live_);
  squares_.resize(node.width * live_);
  for (std::size_t at = 0; at < operand_squares_.size(); ++at)
    operand_squares_[at] = from[at][0] * from[at][0];
  multiply_by(node, weight.values, node.transposed, from->data(), live_ * kLanes, out->data(), false);
  multiply_by(node, weight.squares, node.transposed, operand_squares_.data(), live_, squares_.data(), false);

  std::vector<double> data_squares(weight.error > 0 ? live_ : 0);
  for (std::size_t at = 0; weight.error > 0 && at < operand_squares_.size(); ++at)
    data_squares[at % live_] += operand_squares_[at];

  const double terms = nodes_[id].terms;
  for (Index at = 0; at < node.width * live_; ++at) {
    const double root = std::sqrt(squares_[at]);
    Site site{out[at][0],
              radii_.product(out[at][0], squares_[at], terms, longest_.at(node.backward ? 1 : 0))};
    const double quantised = weight.error > 0 ? weight.error * std::sqrt(data_squares[at % live_]) : 0;
    site.radius.worst += (weight.rounding * root + quantised) * std::sqrt(terms);
    // Truncation shrinks every product.
    site.bias = radii_.operand * std::abs(site.value);
    settle(id, at, site, out[at]);
    open_ = open_ || !(root < radii_.rules.contract().huge / 4);
    if (weight.rounding == 0 && quantised == 0) continue;
    // A rounded weight is wrong alike at every step.
    const double of_weight = weight.rounding / 2 * root + quantised;
    add_noise(out[at], of_weight, ~place_of(id, at), site_of(id) + at / live_);
    if (!recording_) continue;
    double& likely = nodes_[id].sites[at].radius.likely;
    likely = std::hypot(likely, of_weight);
  }
}

/// Each term lies in the accumulator while the others' own terms are added, and a narrow kernel may store
/// each running sum.
void Sites::sum(NodeId id) {
  const Node& node = graph_[id];
  std::vector<std::pair<const Lanes*, double>> terms;
  double count = 0;
  for (const NodeId term : node.operands) {
    if (nodes_[term].zero) continue;
    terms.emplace_back(value(term), nodes_[term].terms);
    count += nodes_[term].terms;
  }
  const double additions = std::max(static_cast<double>(terms.size()) - 1, 0.0);
  Lanes* out = value(id);
  for (Index at = 0; at < node.width * live_; ++at) {
    Lanes total{};
    double size = 0, squares = 0, waiting = 0;
    for (const auto& [values, own] : terms) {
      const double term = values[at][0];
      add_scaled(total, 1, values[at]);
      size += std::abs(term);
      squares += term * term;
      waiting += (count - own) * term * term;
    }
    Site site{total[0]};
    if (additions > 0 && size > 0) {
      const double running = additions * (squares + total[0] * total[0]) / 2;
      site.radius = {
          ((count + 2) * radii_.acc + (additions + 1) * radii_.stored) * size + additions * radii_.tiny,
          Radii::kSumWidth * radii_.acc * std::sqrt(waiting + running) + radii_.stored * std::sqrt(running) +
              radii_.tiny};
    }
    settle(id, at, site, total);
    out[at] = total;
  }
}

void Sites::activate(NodeId id) {
  const ActivationFunction& function = graph_[id].function;
  const auto exact = [&](double x) { return reference::activate(function, x); };
  if (!is_smooth(function.kind)) {
    return each<1>(id, [&](Index, const Lanes& x, const Lanes&, const Lanes&) {
      const double y = exact(x[0]);
      const double slope = reference::slope(function, x[0], y);
      const Ball ball = activated(radii_.rules, function, {x[0], 0});
      const double radius = ball.rad + std::abs(ball.mid - y) + remainder_of(exact, x, y, slope);
      return Site{y, {radius, radius}, {slope}};
    });
  }
  const double error = radii_.rules.contract().act + 5 * kOwn;
  const double most_curvature = function.kind == Activation::tanh ? 0.77 : 0.097;
  each<1>(id, [&](Index, const Lanes& x, const Lanes&, const Lanes&) {
    const double y = exact(x[0]);
    const double slope = reference::slope(function.kind, y);
    const double reach = kSpreadsOfCurvature * spread(x);
    // |f''| <= 2 f', and nearby the slope grows by at most exp(2 reach).
    const double curvature =
        reach < 0.25 ? std::min(2 * slope * (1 + 3 * reach), most_curvature) : most_curvature;
    const double radius = error + radii_.stored * std::abs(y) + radii_.tiny + curvature / 2 * reach * reach;
    return Site{y, {radius, radius}, {slope}, error};
  });
}

/// Near the kink, a kernel may be on either side.
Ball Sites::relu_slope(NodeId activation, Index at) {
  const Node& node = graph_[activation];
  const Lanes& x = value(node.op == Op::activate ? node.operands[0] : activation)[at];
  const double reach = kSpreadsToAKink * spread(x);
  if (reach == 0 || std::abs(x[0]) > reach) return {x[0] > 0 ? 1.0 : 0.0, 0};
  // What is stored as zero may have been an underflow.
  if (activation == shown_node_ && reach > 64 * radii_.tiny) return {shown_[at] > 0 ? 1.0 : 0.0, 0};
  return {0.5, 0.5};
}

/// A slope by itself, or in a chain as the factor of a gradient.
void Sites::slope(NodeId id) {
  const Node& node = graph_[id];
  const Activation kind = node.function.kind;
  const auto slope_at = [&](Index at, const Lanes& x, const Lanes& y) {
    if (is_smooth(kind)) {
      const bool is_tanh = kind == Activation::tanh;
      const double slope = reference::slope(kind, y[0]);
      const Radius radius = radii_.formula(slope, (is_tanh ? 1 : std::abs(y[0])) + y[0] * y[0], 6);
      return Site{slope, widened(radius, cross_term(y, y)), {(is_tanh ? 0 : 1) - 2 * y[0]}};
    }
    const auto around = [](const Lanes& of) { return Ball{of[0], kSpreadsToAKink * spread(of)}; };
    const Ball slope = kind == Activation::identity ? Ball{1, 0}
                       : kind == Activation::relu   ? relu_slope(node.operands.back(), at)
                                                    : activation_gradient(radii_.rules, node.function,
                                                                          around(x), around(y), Ball{1, 0});
    return Site{slope.mid, {slope.rad, slope.rad}};
  };
  if (node.op == Op::slope)
    return each<1>(id,
                   [&](Index at, const Lanes& y, const Lanes&, const Lanes&) { return slope_at(at, y, y); });
  each<3>(id, [&](Index at, const Lanes& gradient, const Lanes& x, const Lanes& y) {
    const Site slope = slope_at(at, x, y);
    const double result = gradient[0] * slope.value;
    const double reach = std::abs(gradient[0]) + kSpreadsOfCurvature * spread(gradient);
    const Radius own = widened(radii_.formula(result, std::abs(result), 1),
                               std::abs(slope.slopes[0]) * cross_term(gradient, y));
    return Site{result,
                {own.worst + reach * slope.radius.worst, own.likely + reach * slope.radius.likely},
                {slope.value, 0, gradient[0] * slope.slopes[0]}};
  });
}

void Sites::pull_product(NodeId id, Allowance& allowance) {
  const Node& node = graph_[id];
  const Held& held = nodes_[id];
  const auto pull_into = [&](Lanes* to) {
    multiply_by(node, weights_[held.weight].values, !node.transposed, adjoint(id)->data(), live_ * kLanes,
                to->data(), true);
  };
  pull_into(adjoint(node.operands[0]));
  if (held.data_error == 0) return;
  data_.assign(graph_[node.operands[0]].width * live_, Lanes{});
  pull_into(data_.data());
  for (Index at = 0; at < std::ssize(data_); ++at) {
    if (value(node.operands[0])[at] != Lanes{}) allowance.add(data_[at], {held.data_error, held.data_error});
  }
}

void Sites::pull(NodeId id, Allowance& allowance) {
  const Node& node = graph_[id];
  const Held& held = nodes_[id];
  if (is_view(node.op) || held.zero) return;
  if (node.op == Op::inverse) pull_inverse(id);
  const Lanes* from = adjoint(id);
  const Index count = node.width * live_;
  for (Index at = 0; node.op != Op::concat && at < count; ++at) {
    const Site& site = held.sites[at];
    allowance.add(from[at], site.radius);
    if (site.bias > 0) allowance.add_bias(from[at], site.bias, site.value);
  }
  if (node.op == Op::product) return pull_product(id, allowance);
  if (node.op == Op::contraction) return pull_contraction(id);
  if (node.op == Op::inverse) return;
  const bool passes_on = is_sum(node.op) || node.op == Op::concat;
  for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
    Lanes* to = adjoint(node.operands[slot]);
    const Index own = graph_[node.operands[slot]].width * live_;
    for (Index at = 0; at < own; ++at)
      add_scaled(to[at], passes_on ? 1 : held.sites[at].slopes.at(slot), from[at]);
    if (node.op == Op::concat) from += own;
  }
}

}  // namespace seqparity::oracle
