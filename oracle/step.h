#pragma once

#include <optional>
#include <vector>

#include "oracle/anchors.h"
#include "oracle/plan.h"
#include "oracle/product.h"
#include "oracle/quantisation.h"

namespace seqparity::oracle {

/// Evaluates the nodes of a graph in ball arithmetic, one step at a time.
class StepBounds {
 public:
  /// All four must outlive it.
  StepBounds(const Derivation& derivation, const Graph& graph, const Steps& steps, const Plan& plan);

  std::vector<AnchoredState> states;
  /// For each state, by rank: the terms of its gradient that later steps have handed back.
  std::vector<Grid<Sum>> carries;

  void forward(Index step);
  void backward(Index step);

  /// This step's value of a node that is held as balls.
  BallRows rows(NodeId id) const { return {values_[id].first, live(), graph_[id].width, values_[id].stride}; }
  /// Adds one row of a node to a row of sums: its terms if it is held as such, and else its value.
  void add_terms(NodeId id, Index rank, Sum* sums) const;

 private:
  struct Value {
    const Ball* first = nullptr;
    Index stride = 0;
    Balls balls;
    std::vector<Formula> formulas;
    std::optional<Product> product;
    std::optional<Operand> operand;  ///< This step's rows, prepared for a product.
  };

  Index live() const { return steps_.live(step_); }
  /// Where this step's rows of a node go.
  Ball* place(NodeId id);
  const Operand& weight(const WeightView& view);

  void find_ranges();
  /// This step's rows of a node, as the data of a product.
  Operand data(NodeId id) const;

  void evaluate(NodeId id);
  void load(NodeId id);
  void load_parameter(NodeId id);
  void update(NodeId id);
  void close_terms(NodeId id);
  void add_outer_gradient(const Node& node, Index rank, Sum* sums) const;
  void concatenate(NodeId id);
  void outer(NodeId id);
  void multiply(NodeId id);
  void add(NodeId id);
  void activate(NodeId id);
  void chain(NodeId id);
  void narrow_gradient(NodeId id);
  void narrow_hidden_states();

  template <class Use>
  void with_elements(NodeId id, const Use& use) const;
  template <class Compute>
  void set_balls(NodeId id, const Compute& compute);
  template <class Compute>
  void set_formulas(NodeId id, const Compute& compute);

  const Derivation& derivation_;
  const Rules& rules_;
  const Graph& graph_;
  const Steps& steps_;
  const Plan& plan_;
  ShownGradients shown_;
  std::vector<Value> values_;
  std::vector<std::pair<WeightView, Operand>> weights_;
  std::vector<Sum> sums_;
  Ranges ranges_;
  Index step_ = 0;
  bool in_backward_ = false;
};

}  // namespace seqparity::oracle
