#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cases/case.h"
#include "layers/graph.h"

namespace seqparity::diagnosis {

/// One slip in a layer's equations.
struct Edit {
  std::string site;  ///< Of the equation that it is in.
  std::string key;   ///< Tells it from the others, and finds it again in another case.
  /// With a constant to be fitted: the value that would change nothing.
  std::optional<double> neutral;
  std::function<void(Graph&, double constant)> apply;
};

/// From the likeliest to the least likely.
enum class EditKind : std::uint8_t {
  replace,  ///< An operand, an operation or an activation is dropped, or is another.
  move,     ///< An activation, a factor or a term stands further in or further out.
  fit,      ///< A constant is added or multiplied by.
  insert,   ///< A further value is added or multiplied by.
};

/// The same equations with blends and slopes written out, so that each of their parts can be edited.
Graph spelled_out(Graph graph, bool backward);

/// The edits of one pass of a graph that is spelled out. With a `site`, only those in its equations.
std::vector<Edit> edits_of(const Graph& graph, const Case& subject, bool backward, EditKind kind,
                           const std::string& site = "");

/// Moves a node's operation to a new node, and leaves the old one, with its name and its readers, as the sum
/// of just that. Gives the new one.
NodeId detach(Graph& graph, NodeId id);

}  // namespace seqparity::diagnosis
