#pragma once

#include <string>
#include <vector>

#include "cases/case.h"
#include "formats/vocabulary.h"
#include "layers/graph.h"

namespace seqparity::diagnosis {

/// Writes a graph's nodes as they would stand in a paper.
class EquationWriter {
 public:
  /// For a person. What the case lacks is left out.
  EquationWriter(const Graph& graph, const Case& subject, const Vocabulary& names);
  /// For telling nodes apart. The text is the same in every case that has the node: it has attributes in
  /// place of their functions, and no input weight.
  EquationWriter(const Graph& graph, const Layer& layer);

  /// Its name if it has one, and else its formula.
  std::string reference(NodeId id) const { return write(id, Precedence::sum, false); }
  std::string formula(NodeId id) const { return write(id, Precedence::sum, true); }

  struct Equation {
    std::string left, right;
    std::string site;
  };
  /// Forward's, or backward's, in the order of computation.
  std::vector<Equation> equations(bool backward) const;

 private:
  enum class Precedence : std::uint8_t { sum, product, atom };

  std::string write(NodeId id, Precedence around, bool expand) const;
  std::string write_leaf(const Node& node) const;
  std::string write_sum(const Node& node, Precedence around) const;
  std::string tensor(const std::string& name) const {
    return names_ != nullptr ? names_->tensor(name) : name;
  }
  std::string block_of(const std::string& name, Index first, Index width) const;
  std::string weight(const WeightView& view) const;
  std::string function(const Node& node) const;
  bool is_zero(NodeId id) const;

  const Graph& graph_;
  const Layer& layer_;
  const Case* subject_ = nullptr;
  const Vocabulary* names_ = nullptr;
};

/// How other equations differ from the right ones.
struct Difference {
  std::string
      words;  ///< "it computes hidden = ..., where hidden = ... is right". Empty if they do not differ.
  std::string site;  ///< Empty if they differ in several places.
};
Difference difference(const Graph& edited, const Graph& right, bool backward, const Case& subject,
                      const Vocabulary& names);

}  // namespace seqparity::diagnosis
