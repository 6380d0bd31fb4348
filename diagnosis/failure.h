#pragma once

#include <functional>

#include "cases/finding.h"
#include "diagnosis/diagnosis.h"
#include "oracle/bounds.h"
#include "oracle/resolution.h"
#include "oracle/rules.h"

namespace seqparity::diagnosis {

using oracle::Ball;
using oracle::Balls;
using oracle::kBlindResolution;
using oracle::Rules;

/// The problem that a kernel may have solved instead, and its result in that problem's terms.
struct Variant {
  Case subject;
  Result result;
  Contract contract;
  bool widens = false;  ///< It only allows more values, so the result cannot be expected to pass outright.

  Tensor* input(std::string_view name);
  /// Applies `change` to an input, and to its gradient and that gradient's first contents.
  void change_with_gradient(const std::string& name, const std::function<void(Tensor&)>& change);
  /// Leaves a gradient unjudged.
  void forget_gradient(const std::string& name);
  void forget_backward();
  /// Makes the case float64, so that it can hold sums of its values. The contract stays.
  void widen() { subject = converted(subject, DType::float64); }
};

/// A failed result, and the explanations that have been found to fit it.
class Failure {
 public:
  Failure(const Case& of, const Result& returned, const Contract& under, std::string only);

  const Case& subject;
  const Result& result;
  const Contract& contract;
  const Sizes sizes;
  const Judgement judgement;

  /// The failed tensor that is nearest the cause.
  const TensorJudgement& lead() const { return *judgement.first_failure(); }
  bool failed(std::string_view tensor) const;

  /// Whether an explanation is still to be tried: it is asked for, and no variant of it has fitted yet.
  bool open(const std::string& id) const;
  /// Whether an explanation from another case is only being confirmed, which takes less evidence.
  bool confirming() const { return !only_.empty(); }
  /// Whether the result is right once `reread` has changed the problem. `reread` returns false if it does not
  /// apply.
  bool fits(const std::function<bool(Variant&)>& reread) const;
  void suppose(const std::string& id, const std::string& words, const std::function<bool(Variant&)>& reread) {
    if (open(id) && fits(reread)) accept(id, words);
  }
  void accept(const std::string& id, const std::string& words) { found_.push_back({id, words}); }

  const std::vector<Explanation>& found() const { return found_; }

 private:
  std::string only_;
  std::vector<Explanation> found_;
};

/// Other attributes, other arrangements of the parameters, and tensors ignored or counted twice.
void try_conventions(Failure& failure);
/// Rows and states that go to the wrong sequence or step.
void try_routing(Failure& failure);
/// Gradients that are overwritten, left zero, or miss a term.
void try_gradients(Failure& failure);
/// Where the misses lie.
void try_patterns(Failure& failure);
/// Looser contracts.
void try_precision(Failure& failure);

/// A tensor whose element `at` is the old one's element source(at).
void rearrange(Tensor& tensor, const std::function<Index(Index)>& source);
/// The same for whole rows.
void rearrange_rows(Tensor& tensor, const std::vector<Index>& sources);

}  // namespace seqparity::diagnosis
