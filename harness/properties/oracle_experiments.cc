#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "harness/properties/experiments.h"
#include "oracle/end_to_end.h"
#include "oracle/judge.h"
#include "oracle/truth.h"
#include "reference/backend.h"

namespace seqparity::experiments {
namespace {

using oracle::Ball;

std::vector<std::string> names_in(const Result& result) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : result) names.push_back(name);
  return names;
}

}  // namespace

void against_truth(CheckedCase& checked) {
  const Case& subject = checked.subject;
  const Result exact = truth(subject, DType::float64);
  oracle::Bounds bounds = oracle::bounds_for(subject, names_in(checked.result), {}, checked.judging.contract);
  for (auto& [name, bound] : bounds.tensors) {
    for (Index i = 0; i < std::ssize(bound.balls.cells()); ++i) {
      // The truth lies in the ball. The minimum keeps a mistake in the ball's midpoint from widening it
      // further.
      Ball& ball = bound.balls.cells()[i];
      const double value = exact.at(name).get(i);
      if (ball.finite()) ball = {value, ball.rad + std::fmin(std::abs(ball.mid - value), ball.rad)};
    }
  }
  const Judgement judgement = compare(subject, checked.result, bounds, checked.judging.contract);
  if (const TensorJudgement* failure = judgement.first_failure())
    return checked.broken(finding_for(*failure, "truth", checked.names));
  if (judgement.worst() == Verdict::pass) checked.held("truth");
}

void drift(CheckedCase& checked) {
  // Measured, not derived.
  constexpr double kMostDrift = 8;
  const Case& subject = checked.subject;
  if (size_of(subject.dtype) < 4 || checked.judging.contract.name != name_of(subject.dtype)) return;
  const Result plain = run_directly(reference::backend(), subject);
  const Result precise = run_more_precisely(subject);
  for (const char* name : {"hidden", "grad_input"}) {
    if (!checked.result.contains(name)) continue;
    const double ratio = rms_distance(checked.result.at(name), precise.at(name)) /
                         rms_distance(plain.at(name), precise.at(name));
    if (!std::isfinite(ratio)) continue;
    checked.held("drift");
    if (ratio <= kMostDrift) continue;
    // A sequence that passes near an unstable state magnifies its error a thousandfold, and the ratio is then
    // that of two single draws. Errors that lean one way show in many sequences.
    const std::vector<fuzz::Piece> pieces = fuzz::pieces_of(subject);
    const auto drifts = [&](const fuzz::Piece& piece) {
      const auto part = [&](const Result& of) {
        return fuzz::cut(subject, subject.layer->tensor(name), of.at(name), {piece});
      };
      return rms_distance(part(checked.result), part(precise)) >
             kMostDrift * rms_distance(part(plain), part(precise));
    };
    if (2 * std::count_if(pieces.begin(), pieces.end(), drifts) < std::ssize(pieces)) continue;
    checked.broken({.severity = Severity::warning,
                    .property = "drift",
                    .tensor = name,
                    .message = text(checked.names.tensor(name), " ends up ", ratio,
                                    " times as far from the exact result as the plain loops do"),
                    .explanation = "drift",
                    .diagnosis = "each step is inside its bound, but the errors lean one way and add up"});
  }
}

}  // namespace seqparity::experiments
