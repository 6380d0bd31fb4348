#pragma once

#include <functional>
#include <optional>

#include "diagnosis/diagnosis.h"
#include "layers/graph.h"
#include "oracle/judge.h"
#include "oracle/rules.h"

namespace seqparity::diagnosis {

using oracle::Ball;
using oracle::Balls;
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

/// A few steps of one sequence, around a failure's first miss. Most hypotheses are refuted there, cheaply.
struct Sample : Variant {
  /// It starts in the middle of its sequence, from a state that is only nearly the kernel's own.
  bool approximate = false;
};

/// Nothing if the case cannot be cut so.
std::optional<Sample> sample_of(const Variant& whole, const Judgement& judgement);

/// What a kind of hypothesis changes.
enum class Reach : std::uint8_t {
  step,   ///< Only what a step computes, so it can be applied to a Sample.
  batch,  ///< It needs the whole case.
};

/// A failed result, and the explanations that have been found to fit it.
class Failure {
 public:
  /// Unless the result is small, at most `judgings` hypotheses are held to their bound on all of it.
  Failure(const JudgedResult& failed, std::optional<Explanation> confirm, int judgings);

  const Case& subject;
  const Result& result;
  const Contract& contract;
  const Judgement& judgement;
  const Vocabulary& names;
  const Sizes sizes;
  const Graph graph;  ///< The forward pass.
  Reach reach = Reach::batch;

  /// The failed tensor that is nearest the cause.
  const TensorJudgement& lead() const { return *judgement.first_failure(); }
  const Balls& lead_bounds() const;
  bool failed(std::string_view tensor) const;
  bool failed_forward() const { return judgement.forward == Verdict::fail; }
  /// About how many multiply-adds a row takes in forward, with an activation as ten.
  double work_of_a_row() const;
  /// Whether judging it takes next to no time.
  bool is_small() const;
  const std::optional<Sample>& sample() const { return sample_; }

  /// The explanation from another case that is only being confirmed, which takes less evidence.
  const std::optional<Explanation>& confirming() const { return confirm_; }
  /// Whether an explanation is still to be tried: it is asked for, and no variant of it has fitted yet.
  bool open(const std::string& id) const;
  /// Whether the result is right once `reread` has changed the problem. `reread` returns false if it does not
  /// apply. If forward failed, only that must be right, unless `whole_result`.
  bool fits(const std::function<bool(Variant&)>& reread, bool whole_result = false) const;
  /// Whether it is right for other equations: its outputs if they failed, and else its gradients.
  bool fits(const Graph& edited) const;

  void suppose(Explanation explanation, const std::function<bool(Variant&)>& reread) {
    if (open(explanation.id) && fits(reread)) accept(std::move(explanation));
  }
  void accept(Explanation explanation) { found_.push_back(std::move(explanation)); }
  const std::vector<Explanation>& found() const { return found_; }

 private:
  /// One hypothesis from another case goes straight to the whole result.
  bool screens() const { return sample_ && !confirm_; }
  bool may_judge() const { return is_small() || judgings_left_-- > 0; }
  bool confirms(const Judgement& again, bool widens) const;
  bool is_no_nearer(const Sample& part) const;
  /// A hypothesis is held to the bound that the result failed.
  JudgeOptions options() const {
    return {.sensitivity = lead().by_sensitivity || subject.layer->is_network(), .certify = false};
  }

  std::optional<Explanation> confirm_;
  mutable int judgings_left_;
  std::optional<Sample> sample_;
  std::vector<Explanation> found_;
  mutable std::optional<Balls> lead_bounds_;
  // Only for a network's sample.
  std::optional<Tensor> exact_;  ///< Its leading tensor.
  double miss_ = 0;              ///< The result's rms distance from that.
  mutable Index runs_left_ = 0;
};

/// A tensor whose element `at` is the old one's element source(at).
void rearrange(Tensor& tensor, const std::function<Index(Index)>& source);
/// The same for whole rows.
void rearrange_rows(Tensor& tensor, const std::vector<Index>& sources);

}  // namespace seqparity::diagnosis
