#pragma once

#include <vector>

#include "cases/case.h"
#include "layers/graph.h"
#include "oracle/quantisation.h"
#include "oracle/sensitivity/radii.h"

namespace seqparity::oracle {

/// One step of one layer, with every operation a site of rounding. A node's elements lie column by column, so
/// that a product takes all sequences and lanes at once.
class Sites {
 public:
  /// `salt` keeps the signs of a network's parts apart. The case need not have its `input`.
  /// Op::rounded goes by `contract`, and all else by `radii`.
  Sites(const Graph& graph, const Case& subject, const Contract& contract, const Radii& radii,
        Index most_live, std::uint64_t salt, bool may_have_exact_backward);

  /// Whether it can interpret all that the graph does.
  static bool interprets(const Graph& graph);

  /// With `recording`, pull() may follow.
  void start(Index step, Index live, bool recording);
  /// The caller fills in those of `previous`, `carried` and `rows`.
  Lanes* value(NodeId id) { return nodes_[nodes_[id].owner].values.data() + nodes_[id].first * live_; }
  Lanes* adjoint(NodeId id) { return nodes_[nodes_[id].owner].adjoints.data() + nodes_[id].first * live_; }
  /// Of any other node, after its operands.
  void evaluate(NodeId id);
  /// Before a node is filled in or evaluated: whether all that it comes from is exact in a narrow type.
  void inherit_exactness(NodeId id);
  /// Hands a node's adjoints to its operands, and counts what its own rounding allows.
  void pull(NodeId id, Allowance& allowance);

  /// Needed under dynamic quantisation.
  Ranges ranges;

  /// What the kernel returned for a relu's value, in this step's layout. It tells the side of each kink.
  void show(NodeId id, std::vector<double> values);

  /// Whether a value has been NaN, or so large that a kernel may overflow.
  bool open() const { return open_; }
  /// Whether backward began as exact and then met a value that is not, so that it must start again without.
  bool lost_exact_backward() const { return lost_exact_backward_; }

 private:
  struct Site {
    double value = 0;
    Radius radius;
    std::array<double, 3> slopes{};
    double bias = 0;  ///< How far its errors may lean one way.
  };
  struct Held {
    NodeId owner = -1;  ///< The node whose memory it is a view of, or itself.
    Index first = 0;
    double terms = 1;          ///< How many it brings to a sum.
    bool zero = false;         ///< It is absent, or a product with what is.
    Index evaluated_for = -1;  ///< For what no step changes: the live sequences that it was laid out for.
    int weight = -1;
    double grid = 0;        ///< If it is a state's new value, the step of that state.
    double data_error = 0;  ///< If it is a product, how far quantisation may move its data in this step.
    std::vector<Lanes> values, adjoints;
    std::vector<Site> sites;
    std::vector<bool> inexact;  ///< By step: a narrow rounding may have changed it.
  };
  /// Products on their way to one accumulator.
  struct Terms {
    Lanes total{};
    double size = 0, squares = 0, count = 0;
    double crossed = 0;  ///< The products of the factors' spreads.

    void add(const Lanes& a, const Lanes& b, double spreads);
  };
  struct Weight {
    WeightView view;
    std::vector<double> values, squares;
    double rounding = 0;  ///< The relative change that a kernel may make to it.
    double error = 0;     ///< And the absolute one.
  };

  void describe(NodeId id);
  int weight_for(const WeightView& view);
  std::uint64_t site_of(NodeId id) const { return salt_ + (static_cast<std::uint64_t>(id) << 32); }
  std::uint64_t place_of(NodeId id, Index at) const { return (site_of(id) ^ step_key_) + at; }
  void settle(NodeId id, Index at, Site site, Lanes& out);
  template <int kOperands, class Compute>
  void each(NodeId id, const Compute& compute);

  void parameter(NodeId id);
  const Lanes* quantised_data(NodeId product);
  void product(NodeId id);
  void pull_product(NodeId id, Allowance& allowance);
  void sum(NodeId id);
  void activate(NodeId id);
  void slope(NodeId id);
  void settle(NodeId id, Index at, const Terms& terms);
  void contraction(NodeId id);
  void pull_contraction(NodeId id);
  void inverse(NodeId id);
  void pull_inverse(NodeId id);
  Site elementary(Op op, const Lanes& x) const;
  void rounded(NodeId id);
  void find_exact_passes();
  bool is_exact(NodeId id, Index step) const;
  void set_exact(NodeId id, bool exact);
  Ball relu_slope(NodeId activation, Index at);
  void multiply_by(const Node& node, const std::vector<double>& weight, bool transposed, const double* from,
                   Index columns, double* to, bool adds) const;

  const Graph& graph_;
  const Case& subject_;
  const Contract& contract_;
  const Radii& radii_;
  std::uint64_t salt_;
  std::vector<Held> nodes_;
  std::vector<Weight> weights_;
  std::array<double, 2> longest_{};  ///< The most terms of any sum, in forward and in backward.
  std::vector<double> operand_squares_, squares_, shown_;
  std::vector<Lanes> data_;
  std::vector<Terms> terms_;
  std::array<std::vector<double>, 2> spreads_;
  NodeId shown_node_ = -1;
  Index most_live_;
  Index step_ = 0;
  Index live_ = 0;
  std::uint64_t step_key_ = 0;
  bool recording_ = false;
  bool open_ = false;
  bool has_short_factors_ = false;
  bool has_exact_backward_;
  bool lost_exact_backward_ = false;
};

}  // namespace seqparity::oracle
