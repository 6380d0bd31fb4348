#include <algorithm>
#include <bit>

#include "oracle/sensitivity/roundings.h"
#include "oracle/sensitivity/sites.h"

// The sites of a layer that hides its state. They take one sequence at a time.

namespace seqparity::oracle {
namespace {

/// A value of so few significant bits stays exact in bfloat16 however a kernel factors its formula.
constexpr int kShortInputBits = 3;
constexpr int kShortValueBits = 6;
/// What float32 may have done to a short value, and a narrower rounding then undoes.
constexpr double kShortError = 0x1p-16;

bool is_short(double value, int bits) {
  const std::uint64_t dropped = (std::uint64_t{1} << (53 - bits)) - 1;
  const auto nearest = std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + dropped / 2) & ~dropped);
  return std::abs(value - nearest) <= kShortError / 4 * std::abs(value);
}

void find_spreads(const Lanes* values, Index count, std::vector<double>& spreads) {
  spreads.resize(count);
  std::transform(values, values + count, spreads.begin(), [](const Lanes& value) { return spread(value); });
}

}  // namespace

void Sites::Terms::add(const Lanes& a, const Lanes& b, double spreads) {
  const double term = a[0] * b[0];
  for (int lane = 1; lane < kLanes; ++lane) total[lane] += a[0] * b[lane] + b[0] * a[lane];
  total[0] += term;
  size += std::abs(term);
  squares += term * term;
  count += term != 0 ? 1 : 0;
  crossed += spreads;
}

void Sites::settle(NodeId id, Index at, const Terms& terms) {
  Lanes& out = value(id)[at] = terms.total;
  Radius radius = radii_.sum_of_products(out[0], terms.size, terms.squares, terms.count);
  const double curvature = kSpreadsOfCurvature * kSpreadsOfCurvature * terms.crossed;
  settle(id, at, {out[0], {radius.worst + curvature, radius.likely + curvature}}, out);
  open_ = open_ || !(terms.size < radii_.rules.contract().huge / 4);
}

[[gnu::flatten]] void Sites::contraction(NodeId id) {
  const Node& node = graph_[id];
  const Lanes* a = value(node.operands[0]);
  const Lanes* b = value(node.operands[1]);
  for (const int slot : {0, 1})
    find_spreads(slot == 0 ? a : b, graph_[node.operands[slot]].width, spreads_.at(slot));
  const double* of_a = spreads_[0].data();
  const double* of_b = spreads_[1].data();
  const auto add = [=](Terms& terms, Index i, Index j) {
    const bool is_zero = (a[i][0] == 0 && of_a[i] == 0) || (b[j][0] == 0 && of_b[j] == 0);
    if (!is_zero) terms.add(a[i], b[j], of_a[i] * of_b[j]);
  };
  if (node.contraction.terms() == 1) {
    return node.contraction.for_each_term([&](Index i, Index j, Index at) {
      Terms terms;
      add(terms, i, j);
      settle(id, at, terms);
    });
  }
  terms_.assign(node.width, Terms());
  node.contraction.for_each_term(
      [&, all = terms_.data()](Index i, Index j, Index at) { add(all[at], i, j); });
  for (Index at = 0; at < node.width; ++at) settle(id, at, terms_[at]);
}

void Sites::pull_contraction(NodeId id) {
  const Node& node = graph_[id];
  const Lanes *a = value(node.operands[0]), *b = value(node.operands[1]), *from = adjoint(id);
  Lanes *to_a = adjoint(node.operands[0]), *to_b = adjoint(node.operands[1]);
  node.contraction.for_each_term([=](Index i, Index j, Index at) {
    add_scaled(to_a[i], b[j][0], from[at]);
    add_scaled(to_b[j], a[i][0], from[at]);
  });
}

/// By substitution, x = 1 + a x, so that each row's roundings reach the rows after it.
void Sites::inverse(NodeId id) {
  const Node& node = graph_[id];
  const Index order = node.first;
  const Lanes* a = value(node.operands[0]);
  Lanes* x = value(id);
  find_spreads(a, node.width, spreads_[0]);
  spreads_[1].assign(node.width, 0);
  for (Index row = 0; row < node.width; row += order) {
    const Index i = row / order % order;
    const Index first_row = row - i * order;
    terms_.assign(i, Terms());
    for (Index m = 0; m < i; ++m) {
      for (Index j = 0, at = first_row + m * order; j <= m; ++j, ++at)
        terms_[j].add(a[row + m], x[at], spreads_[0][row + m] * spreads_[1][at]);
    }
    for (Index j = 0; j < i; ++j) {
      settle(id, row + j, terms_[j]);
      spreads_[1][row + j] = spread(x[row + j]);
    }
    x[row + i] = {1};
  }
}

/// It completes the node's own adjoints too.
void Sites::pull_inverse(NodeId id) {
  const Node& node = graph_[id];
  const Index order = node.first;
  const Lanes *a = value(node.operands[0]), *x = value(id);
  Lanes *to_a = adjoint(node.operands[0]), *to_x = adjoint(id);
  for (Index row = node.width - order; row >= 0; row -= order) {
    const Index i = row / order % order;
    for (Index m = 0; m < i; ++m) {
      for (Index j = 0, at = row - (i - m) * order; j <= m; ++j, ++at) {
        add_scaled(to_a[row + m], x[at][0], to_x[row + j]);
        add_scaled(to_x[at], a[row + m][0], to_x[row + j]);
      }
    }
  }
}

/// In a chunk, one exponential stands for those of all its steps, which a kernel may take one by one.
Sites::Site Sites::elementary(Op op, const Lanes& x) const {
  const double reach = kSpreadsOfCurvature * spread(x);
  const double error = radii_.rules.contract().act + 5 * kOwn;
  if (op == Op::rsqrt) {
    const double y = 1 / std::sqrt(x[0]);
    const double radius = y * (error + reach / x[0] * reach / x[0]);
    return {y, {radius, radius}, {-y / x[0] / 2}};
  }
  const double y = std::exp(x[0]);
  const auto steps = static_cast<double>(graph_.chunk);
  const double leaning = y * error * std::sqrt(steps);
  // The argument may be scaled to another base first.
  const double rest = 2 * radii_.acc * std::abs(x[0]) * y + radii_.tiny +
                      (reach < 1 ? y * reach * reach : std::exp(x[0] + reach));
  return {y, {y * error * steps + rest, leaning + rest}, {y}, leaning};
}

bool Sites::is_exact(NodeId id, Index step) const {
  const std::vector<bool>& inexact = nodes_[id].inexact;
  return step < 0 || step >= std::ssize(inexact) || !inexact[step];
}

void Sites::set_exact(NodeId id, bool exact) {
  std::vector<bool>& inexact = nodes_[id].inexact;
  if (step_ >= std::ssize(inexact)) inexact.resize(step_ + 1);
  inexact[step_] = !exact;
}

/// A factor may move to any place in a product, so one that is not short leaves nothing exact. The equations
/// apply a constant as early as forward can, but backward may apply it earlier.
void Sites::find_exact_passes() {
  constexpr double kVanishing = -88;
  bool has_short_factors = contract_.narrow();
  for (const auto& [name, tensor] : subject_.tensors) {
    const Content content = subject_.layer->tensor(name).content;
    for (Index at = 0; has_short_factors && (content == Content::log_decay || content == Content::rate) &&
                       at < tensor.size();
         ++at) {
      const double value = element(tensor, at);
      has_short_factors =
          content == Content::rate ? is_short(value, kShortInputBits) : value == 0 || value < kVanishing;
    }
  }
  const bool has_short_constants =
      std::all_of(graph_.nodes.begin(), graph_.nodes.end(), [](const Node& node) {
        return node.op != Op::constant || node.attribute.empty() || is_short(node.number, kShortInputBits);
      });
  has_short_factors_ = has_short_factors;
  has_exact_backward_ = has_exact_backward_ && has_short_factors && has_short_constants;
}

void Sites::inherit_exactness(NodeId id) {
  const Node& node = graph_[id];
  if (!has_short_factors_) return;
  if (node.op == Op::previous) return set_exact(id, is_exact(graph_.states[node.state].updated, step_ - 1));
  if (node.op == Op::carried) return set_exact(id, is_exact(graph_.states[node.state].carry, step_ + 1));
  set_exact(id, std::all_of(node.operands.begin(), node.operands.end(),
                            [&](NodeId operand) { return is_exact(operand, step_); }));
  // Kernels associate the products of backward in many ways, whose values may be longer still.
  lost_exact_backward_ = lost_exact_backward_ || (has_exact_backward_ && node.backward &&
                                                  !is_exact(id, step_) && is_matrix_product(graph_, node));
}

/// A value is exact if nothing before it was rounded, and all its elements are short or negligible.
[[gnu::flatten]] void Sites::rounded(NodeId id) {
  constexpr double kNegligible = 0x1p-14;
  // Beyond the rms of a rounding, for errors that repeat. Among short values, most roundings are ties.
  const double likely_share = has_short_factors_ ? 1 : 0.7;
  const Node& node = graph_[id];
  const Lanes* from = value(node.operands[0]);
  const bool is_input = graph_[node.operands[0]].op == Op::rows;
  const bool is_narrow = contract_.narrow() && node.number == contract_.elem;
  const double smallest = contract_.tiny * (1 << kShortValueBits);
  const auto keeps = [&](double x) {
    return std::abs(x) >= 2 * smallest && is_short(x, is_input ? kShortInputBits : kShortValueBits);
  };
  const bool is_as_given = is_narrow && is_input && subject_.dtype == contract_.storage;

  bool exact = is_narrow && (node.backward ? has_exact_backward_ : has_short_factors_) && is_exact(id, step_);
  double largest = radii_.tiny / kNegligible;
  for (Index at = 0; exact && at < node.width; ++at) largest = std::max(largest, std::abs(from[at][0]));
  for (Index at = 0; exact && at < node.width; ++at)
    exact = std::abs(from[at][0]) <= kNegligible * largest || keeps(from[at][0]);
  if (has_short_factors_) set_exact(id, exact);

  for (Index at = 0; at < node.width; ++at) {
    Lanes& out = value(id)[at] = from[at];
    const double size = std::abs(out[0]) + kSpreadsOfCurvature * spread(out);
    Site site{out[0], {}, {1}};
    if (is_as_given) {
      site.radius.worst = site.radius.likely = size > 0 && size < contract_.tiny ? contract_.tiny : 0;
    } else if (exact && keeps(out[0])) {
      site.radius.worst = site.radius.likely = kShortError * size;
    } else if (size > 0) {
      const double underflow = std::min(contract_.tiny, size);
      site.radius = {node.number * size + underflow, likely_share * node.number * size + underflow};
      // Tensor cores may truncate.
      site.bias = node.number == contract_.operand ? node.number * size / 2 : 0;
    }
    settle(id, at, site, out);
    open_ = open_ || !(size < contract_.huge / 4);
  }
}

}  // namespace seqparity::oracle
