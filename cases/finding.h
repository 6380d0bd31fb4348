#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/view.h"

namespace seqparity {

/// From best to worst, so that std::max combines two.
enum class Verdict { pass, inconclusive, suspect, fail };
enum class Direction { forward, backward };

std::string_view name_of(Verdict verdict);
std::string_view name_of(Direction direction);

/// An element of a tensor. Fields that do not apply are -1 or empty.
struct Position {
  Index row = -1;
  Index sequence = -1;
  Index step = -1;    ///< In the order of computation.
  std::string gate;   ///< The block of columns, such as "u".
  Index column = -1;  ///< Within the gate, if there is one.

  /// "sequence 3, step 5, gate u, column 17"
  std::string describe() const;
};

/// One element beside what was expected of it. The numbers may be infinite or NaN.
struct Miss {
  Position position;
  double got = 0;
  double expected = 0;
  double bound = 0;
  double ratio = 0;  ///< Error over bound.

  /// "sequence 3, step 5, column 17: got 0.5, expected 0.25 +- 1e-06 (250000 times the bound)"
  std::string describe() const;
};

/// Error over bound across a tensor, reduced to at most 48 x 64 cells, each the worst of its elements.
struct HeatMap {
  Index tensor_rows = 0;
  Index tensor_columns = 0;
  Index rows = 0;
  Index columns = 0;
  std::vector<double> ratios;  ///< Row-major; may be infinite.
};

struct TensorJudgement {
  std::string name;
  Direction direction = Direction::forward;
  Verdict verdict = Verdict::inconclusive;
  Index elements = 0;
  Index outside = 0;            ///< Elements outside the worst-case bound.
  double resolution = 0;        ///< The smallest relative error that would have shown. May be infinite.
  bool all_zero = false;        ///< There was nothing to compute, so a pass shows little.
  bool by_sensitivity = false;  ///< The sensitivity bound decided it, and not the step-anchored one.
  Miss worst;                   ///< Meaningless if there are no elements.
  std::optional<Miss> first;    ///< The first element outside, in the order of computation.
  /// The largest distance from a more precise run of the whole layer, over the tensor's largest value. It
  /// informs, but never decides.
  std::optional<double> end_to_end_error;
  std::vector<double> ratio_by_step;  ///< The worst at each step; empty unless the rows are steps.
  HeatMap heat_map;                   ///< Only if the verdict is fail.
};

/// A result against its bounds.
struct Judgement {
  std::vector<TensorJudgement> tensors;
  std::vector<std::string> not_judged;  ///< Wanted, but not in the result.
  /// Unset if the result has no element in that direction.
  std::optional<Verdict> forward;
  std::optional<Verdict> backward;
  /// Where errors grow from step to step until nothing can be told: about how many steps could be judged.
  std::optional<Index> judgeable_steps;

  std::optional<Verdict> worst() const;
  /// The failed tensor that is nearest the cause, or null.
  const TensorJudgement* first_failure() const;
};

enum class Severity { warning, failure };

/// What finds an edit of the equations again in another case.
struct EditKey {
  Index kind = 0;
  std::string site;
  std::string key;
  double constant = 0;  ///< If one was fitted.

  bool operator==(const EditKey&) const = default;
};

/// A cause that fits a failure.
struct Explanation {
  std::string id;     ///< Such as "attribute:origin_mode". Reports and waivers use it.
  std::string words;  ///< Such as "matches with origin_mode=true".
  std::string site;   ///< The equation or the tensor at fault; empty if it has none.
  std::optional<EditKey> edit;
  /// Little speaks for it: a bound that allows more, or lengths at which many other faults show too.
  bool tentative = false;
  double error = 0;  ///< That of the activations, if it is the cause.
};

/// A property that did not hold.
struct Finding {
  Severity severity = Severity::failure;
  std::string property;  ///< One of property_names().
  std::optional<Direction> direction;
  std::string tensor;   ///< May be empty.
  std::string message;  ///< One line.
  std::optional<Miss> miss;
  HeatMap heat_map;
  std::string explanation;   ///< The short id of the known cause that fits, such as "origin_mode"; or empty.
  std::string diagnosis;     ///< That cause in words, or the first step that goes wrong.
  std::string case_summary;  ///< The layout and attributes of the case, in one line.
  std::string case_file;     ///< Where the case was saved, if it was.
  std::string replay;        ///< The command that shows it again.
  /// As in Explanation. Unset only in a report of the first release.
  std::optional<std::string> site;
};

/// Every property that a finding or a waiver can name, with what it requires.
const std::map<std::string, std::string>& property_names();
/// The name as property_names() has it, from any letter case. Throws Error, suggesting the nearest.
std::string property_named(std::string_view name);

/// What rtol and atol against a more precise run would have said.
struct Tolerance {
  std::string name;
  double relative = 0;
  double absolute = 0;
};
const std::vector<Tolerance>& fixed_tolerances();

/// Everything learnt from one case on one backend.
struct Outcome {
  std::string skipped;               ///< The reason, if the backend did not take the case.
  bool ordinary = false;             ///< The case is one of those that must nearly always be conclusive.
  std::vector<std::string> classes;  ///< What it covers, each as "family:member": "width:17", "layout:ties".
  std::vector<std::string> essential;  ///< Those of essential_classes() that it is in.
  std::vector<std::string> features;   ///< As features_of() gives them.
  Judgement judgement;                 ///< Of the case's own call.
  /// Each property that was put to the test, and whether it held. A bit-for-bit claim that the backend does
  /// not make is measured here, but gives no finding.
  std::map<std::string, bool> properties;
  std::vector<Finding> findings;
  std::vector<Explanation> explanations;  ///< For a task that asks for them: those that fit, the best first.

  bool failed() const;
};

}  // namespace seqparity
