#include "diagnosis/equation_text.h"

#include <algorithm>

#include "core/text.h"

namespace seqparity::diagnosis {

EquationWriter::EquationWriter(const Graph& graph, const Case& subject, const Vocabulary& names)
    : graph_(graph), layer_(*subject.layer), subject_(&subject), names_(&names) {}

EquationWriter::EquationWriter(const Graph& graph, const Layer& layer) : graph_(graph), layer_(layer) {}

bool EquationWriter::is_zero(NodeId id) const {
  const Node& node = graph_[id];
  if (node.op == Op::constant) return node.number == 0;
  if (node.op == Op::multiply && node.name.empty())
    return is_zero(node.operands[0]) || is_zero(node.operands[1]);
  return subject_ != nullptr && (node.op == Op::parameter || node.op == Op::rows) &&
         subject_->find(node.tensor) == nullptr;
}

/// "[u]", where the tensor has several blocks.
std::string EquationWriter::block_of(const std::string& name, Index first, Index width) const {
  const std::string& own = layer_.tensor(name).blocks;
  // A flat weight has the blocks of the input.
  const std::string& blocks =
      own.empty() && layer_.tensor(name).content == Content::weight ? layer_.tensor("input").blocks : own;
  if (blocks.size() < 2) return "";
  const char letter = blocks.at(first / width);
  return text("[", names_ != nullptr ? names_->gate(letter) : std::string{letter}, "]");
}

std::string EquationWriter::weight(const WeightView& view) const {
  return tensor(view.tensor) + (view.column_stride != 1 ? " (read as if transposed)"
                                : view.first > 0        ? " (second part)"
                                                        : "");
}

std::string EquationWriter::function(const Node& node) const {
  if (subject_ == nullptr && !node.attribute.empty()) return node.attribute;
  return std::string(name_of(node.function.kind));
}

std::string EquationWriter::write_leaf(const Node& node) const {
  switch (node.op) {
    case Op::constant:
      return node.attribute.empty() ? text(node.number) : node.attribute;
    case Op::joined:
      return text("concat(", node.tensor, ", ", node.second_tensor, ")");
    case Op::parameter:
      return tensor(node.tensor) + block_of(node.tensor, node.first, node.width);
    case Op::previous:
      return "previous " + graph_.states[node.state].name;
    case Op::carried:
      return text("d(", graph_.states[node.state].name, ") from the next step");
    default:
      return tensor(node.tensor);
  }
}

std::string EquationWriter::write_sum(const Node& node, Precedence around) const {
  std::vector<NodeId> terms = node.operands;
  std::erase_if(terms, [&](NodeId term) { return is_zero(term); });
  if (terms.size() <= 1) return terms.empty() ? "0" : write(terms[0], around, false);
  std::vector<std::string> parts;
  parts.reserve(terms.size());
  for (const NodeId term : terms) parts.push_back(reference(term));
  return around == Precedence::sum ? join(parts, " + ") : text("(", join(parts, " + "), ")");
}

std::string EquationWriter::write(NodeId id, Precedence around, bool expand) const {
  const Node& node = graph_[id];
  if (!node.name.empty() && !expand) return node.name;
  if (node.operands.empty()) return write_leaf(node);
  const auto operand = [&](std::size_t slot, Precedence level) {
    return write(node.operands[slot], level, false);
  };
  const auto factor = [&](std::size_t slot) { return operand(slot, Precedence::product); };
  const auto at = [&](Precedence level, const std::string& words) {
    return level < around ? text("(", words, ")") : words;
  };
  const auto call = [&](const std::string& name, std::size_t slot) {
    return text(name, "(", reference(node.operands[slot]), ")");
  };
  const Node& first = graph_[node.operands[0]];
  switch (node.op) {
    case Op::block: {
      const bool of_input = first.op == Op::rows || first.weight.tensor == "input_weight";
      if (of_input && (subject_ == nullptr || first.op == Op::rows))
        return tensor("input") + block_of("input", node.first, node.width);
      const std::string letter =
          block_of(first.op == Op::product ? first.weight.tensor : "input", node.first, node.width);
      return first.op == Op::product
                 ? operand(0, around == Precedence::sum ? around : Precedence::atom) + letter
                 : operand(0, Precedence::atom) + letter;
    }
    case Op::concat: {
      std::vector<std::string> parts;
      parts.reserve(node.operands.size());
      for (const NodeId part : node.operands) parts.push_back(reference(part));
      return parts.size() == 1 ? factor(0) : text("[", join(parts), "]");
    }
    case Op::product:
      return at(Precedence::sum,
                text(operand(0, Precedence::atom), " @ ", weight(node.weight), node.transposed ? "^T" : ""));
    case Op::outer:
    case Op::outer_gradient:
      return text(node.op == Op::outer ? "outer(" : "contract(", factor(0), ", ", factor(1), ")");
    case Op::contraction: {
      const Node& second = graph_[node.operands[1]];
      const bool sums = node.contraction.sums();
      if (second.op == Op::constant && second.number == 1) return sums ? call("sum", 0) : operand(0, around);
      if (first.op == Op::constant && first.number == 1 && !sums) return operand(1, around);
      if (!sums && !node.contraction.only_scales()) return text("outer(", factor(0), ", ", factor(1), ")");
      return at(sums ? Precedence::sum : Precedence::product,
                text(factor(0), sums ? " @ " : " * ", factor(1)));
    }
    case Op::exp:
      return call("exp", 0);
    case Op::rsqrt:
      return call("rsqrt", 0);
    case Op::sum:
    case Op::add:
      return write_sum(node, around);
    case Op::subtract:
      return at(Precedence::sum, text(factor(0), " - ", factor(1)));
    case Op::multiply:
      for (const int slot : {0, 1}) {
        const Node& other = graph_[node.operands[1 - slot]];
        if (other.op == Op::constant && other.number == 1) return operand(slot, around);
      }
      return at(Precedence::product, text(factor(0), " * ", factor(1)));
    case Op::complement:
      return at(Precedence::sum, "1 - " + factor(0));
    case Op::blend:
      return at(Precedence::sum,
                text("(1 - ", factor(2), ") * ", factor(0), " + ", factor(2), " * ", factor(1)));
    case Op::clip:
      return call("clip", 0);
    case Op::inside:
      return call("clip'", 0);
    case Op::activate:
      return function(node) == "identity" ? operand(0, around) : call(function(node), 0);
    case Op::slope:
      return text("(slope of ", function(node), " at the value ", factor(0), ")");
    case Op::chain:
      return at(Precedence::product, text(factor(0), " * ", call(function(node) + "'", 1)));
    default:
      return operand(0, around);
  }
}

std::vector<EquationWriter::Equation> EquationWriter::equations(bool backward) const {
  std::vector<NodeId> roots;
  std::vector<Equation> results;
  for (const State& state : graph_.states) {
    if (!backward || state.carry >= 0) roots.push_back(backward ? state.carry : state.updated);
  }
  for (const Output& output : backward ? std::vector<Output>() : graph_.outputs) {
    std::vector<std::string> parts;
    parts.reserve(output.parts.size());
    for (const NodeId part : output.parts) parts.push_back(reference(roots.emplace_back(part)));
    if (layer_.tensor(output.tensor).content != Content::intermediate)
      results.push_back({"the output " + tensor(output.tensor), join(parts), output.tensor});
  }
  for (const Gradient& gradient : backward ? graph_.gradients : std::vector<Gradient>()) {
    Equation equation{tensor(gradient.tensor), reference(roots.emplace_back(gradient.value)),
                      gradient.tensor};
    if (gradient.kind == Gradient::Kind::weight) {
      equation.left += weight(gradient.weight).substr(tensor(gradient.weight.tensor).size());
      equation.right = text(write(gradient.left, Precedence::atom, false), "^T @ ",
                            write(gradient.value, Precedence::atom, false));
    } else if (gradient.kind == Gradient::Kind::parameter) {
      equation.left += block_of(gradient.tensor, gradient.first, graph_[gradient.value].width);
      equation.right = text("sum(", equation.right, ")");
    }
    results.push_back(equation);
  }
  std::vector<Equation> all;
  for (const NodeId id : evaluation_order(graph_, roots, backward)) {
    if (!graph_[id].name.empty() && graph_[id].backward == backward)
      all.push_back({graph_[id].name, formula(id), graph_[id].site});
  }
  all.insert(all.end(), results.begin(), results.end());
  return all;
}

Difference difference(const Graph& edited, const Graph& right, bool backward, const Case& subject,
                      const Vocabulary& names) {
  const std::vector<EquationWriter::Equation> expected =
      EquationWriter(right, subject, names).equations(backward);
  Difference found;
  std::size_t count = 0;
  std::string second;
  for (const EquationWriter::Equation& equation :
       EquationWriter(edited, subject, names).equations(backward)) {
    const auto same = std::find_if(expected.begin(), expected.end(),
                                   [&](const auto& other) { return other.left == equation.left; });
    if (same != expected.end() && same->right == equation.right) continue;
    if (++count > 1) {
      if (equation.site != found.site) found.site.clear();
      second = text(equation.left, " = ", equation.right);
      continue;
    }
    found = {text("it computes ", equation.left, " = ", equation.right), equation.site};
    if (same != expected.end()) found.words += text("; expected: ", same->left, " = ", same->right);
  }
  if (count == 2) found.words += text(" (and it computes ", second, ")");
  if (count > 2) found.words += text(" (and likewise in ", count - 1, " other equations)");
  return found;
}

}  // namespace seqparity::diagnosis
