#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "cases/steps.h"
#include "oracle/sensitivity/batch_sum.h"
#include "oracle/sensitivity/sites.h"

namespace seqparity::oracle {

using Estimates = std::map<std::string, std::vector<Estimate>, std::less<>>;
/// Weights on the elements of some results, a lane for each probe.
using Probes = std::map<std::string, std::vector<Lanes>, std::less<>>;
/// Hears what share of a pass is done.
using Progress = std::function<void(double)>;

/// A recurrent layer or a network in double, with its errors as a linear map of all its roundings. Only what
/// passes between steps and between layers is kept, and a step is computed again whenever it is needed. A
/// single layer goes on from the anchors that it has. One that hides its state must have a single sequence.
class Linearisation {
 public:
  /// For the real tensors of `result`. `equations` replace a single layer's own, and may be null; where the
  /// layer hides its state, they are those of graph_for(). All must outlive this.
  Linearisation(const Case& subject, const Result& result, const Contract& contract, const Graph* equations,
                Progress progress, bool may_have_exact_backward = false);

  /// About how many bytes it needs, with probes.
  static double memory(const Case& subject);

  /// What it interprets for one part of a case.
  static Graph graph_for(const Case& part, const Sizes& sizes, const Contract& contract,
                         const Graph* equations, bool with_backward);

  /// Tensors that may hold a NaN or overflow are left out.
  Estimates estimates();
  /// After estimates(): whether those of the gradients are void. See Sites.
  bool lost_exact_backward() const { return units_.front().sites.lost_exact_backward(); }
  /// After estimates().
  Allowance allowance(const Probes& probes, const Estimates& estimates);

  /// After estimates(): the steps after which the errors of a state are too large to pass, if they ever are.
  std::optional<Index> judgeable_steps() const { return judgeable_steps_; }

 private:
  /// Rows that pass from one step or layer to another, or that come from the case or go to the result.
  struct Store {
    Grid<Lanes> values, adjoints;
    /// Where it holds the case's own values: from this row on.
    Index first_given = std::numeric_limits<Index>::max();
    double rounding = 0;  ///< The relative error that those may have, besides that of an input.
    double error = 0;     ///< And the absolute one.
  };
  /// The row of a store that belongs to a step of a sequence. A state's store ends in a row for each
  /// sequence.
  enum class At : std::uint8_t { own, batch, before, after };
  /// A node that is read from a store, or added to one.
  struct Link {
    NodeId node;
    Store* store;
    At at = At::own;
    Index first = 0;
  };
  struct Pass {
    std::vector<NodeId> order;
    std::vector<Link> sinks;
    std::vector<std::pair<const Gradient*, std::string>> sums;
  };
  struct Unit {
    Unit(const Linearisation& whole, int index, const Graph* equations);
    const Part& part;
    Case subject;
    Graph own_graph;
    const Graph& graph;
    Steps steps;
    Sites sites;
    std::map<NodeId, Link> sources;
    Pass forward, backward;
    std::vector<bool> is_in_forward;
  };
  struct View {
    Store* store;
    std::vector<Index> rows;
  };

  /// A single layer's own rows, where the result shows them. Null otherwise.
  const Tensor* anchor(std::string_view name) const;
  Graph with_anchors(Graph graph) const;
  Store& new_store(Index rows, Index columns, const Tensor* given = nullptr, double error = 0);
  void fill(Store& store, Index first_row, const Tensor& given, bool is_anchor);
  void find_ranges(const Graph* equations);
  void link_layers();
  void link_rows(Unit& unit);
  double last_roundoff(const std::string& name) const;
  Radius last_rounding(double roundoff, double computed, double held) const;
  void link_states(Unit& unit);
  void add_view(const std::string& name, Store& store, std::vector<Index> rows = {});

  Index row_of(const Unit& unit, At at, Index step, Index rank) const;
  template <class Use>
  void each_element(const Unit& unit, const Link& link, Index step, const Use& use) const;
  void evaluate(Unit& unit, const Pass& pass, Index step, bool recording);
  void show_kinks(Unit& unit, Index step);
  bool run(Unit& unit, bool backward, Estimates& estimates);
  void pull(Unit& unit, bool backward, const Probes& probes, Allowance& allowance);
  void note_growth(const Unit& unit, const Link& link);

  const Case& subject_;
  const Result& result_;
  const Sizes sizes_;
  const Contract contract_;
  const Radii radii_;
  bool may_have_exact_backward_;
  bool with_backward_ = false;
  Progress progress_;
  double steps_done_ = 0;
  std::deque<Store> stores_;
  std::vector<Store*> layer_rows_;       ///< The input of each layer, and then the output of the last.
  std::vector<Store*> layer_gradients_;  ///< Their gradients.
  std::deque<Unit> units_;
  std::map<std::string, View> views_;
  std::optional<Index> judgeable_steps_;
};

}  // namespace seqparity::oracle
