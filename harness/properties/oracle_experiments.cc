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

/// A number, with the most that rounding can have moved it.
using oracle::Ball;

/// The outputs weighted by their upstream gradients: the function that backward differentiates.
Ball loss(CheckedCase& checked, Case forward) {
  const Case& subject = checked.subject;
  forward.wanted.clear();
  forward.initial.clear();
  forward.accumulate = false;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role == Role::upstream && subject.find(spec.name) != nullptr)
      forward.wanted.push_back(spec.gradient_of);
  }
  const Result outputs = checked.run(forward);
  if (outputs.size() < forward.wanted.size()) throw Declined{"it does not return every output of the loss"};
  const oracle::Bounds bounds = oracle::bounds_for(forward, forward.wanted, {}, checked.judging.contract);
  long double total = 0;
  double error = 0;
  for (const auto& [name, output] : outputs) {
    const Tensor& weight = *subject.find("grad_" + name);
    for (Index i = 0; i < output.size(); ++i) {
      const Ball& ball = bounds.tensors.at(name).balls.cells()[i];
      total += static_cast<long double>(weight.get(i)) * output.get(i);
      // The output and the exact value both lie in the ball; the last term covers this sum's own rounding.
      error += std::abs(weight.get(i)) * (2 * ball.rad + 4 * oracle::kOwn * ball.mag());
    }
  }
  return {static_cast<double>(total), error};
}

void check_gradient(CheckedCase& checked, const TensorSpec& spec, const Ball& centre,
                    const oracle::Bound& bound) {
  constexpr double kStep = 0x1p-20;
  const Case& subject = checked.subject;
  const Tensor& input = *subject.find(spec.gradient_of);
  const Tensor& gradient = checked.result.at(spec.name);
  const Tensor* before = find(subject.initial, spec.name);

  std::vector<double> direction(input.size());
  Ball slope;
  double scale = 0;
  for (Index i = 0; i < input.size(); ++i) {
    direction[i] = checked.random.uniform(-1, 1);
    const double value = gradient.get(i) - (before != nullptr ? before->get(i) : 0);
    slope.mid += direction[i] * value;
    // The second term is the rounding of the moved input.
    slope.rad += 2 * bound.balls.cells()[i].rad +
                 std::abs(value) * oracle::kOwn * (2 + 2 * std::abs(input.get(i))) / kStep;
    scale += std::abs(direction[i] * value);
  }
  const auto loss_at = [&](double distance) {
    Case moved = subject;
    for (Index i = 0; i < input.size(); ++i)
      moved.tensors.at(spec.gradient_of).set(i, input.get(i) + distance * direction[i]);
    return loss(checked, moved);
  };
  const Ball ahead = loss_at(kStep);
  const Ball behind = loss_at(-kStep);
  const double quotient = (ahead.mid - behind.mid) / (2 * kStep);
  const double wider = (loss_at(2 * kStep).mid - loss_at(-2 * kStep).mid) / (4 * kStep);

  // A doubled step has four times the truncation error, and the second difference covers a kink within reach.
  const double truncation =
      std::abs(wider - quotient) + std::abs(ahead.mid + behind.mid - 2 * centre.mid) / kStep;
  const double allowed = slope.rad + truncation + 2 * (ahead.rad + behind.rad + centre.rad) / kStep;
  if (!(allowed < 1e-3 * std::max(scale, std::abs(quotient)))) return;
  checked.held("finite_differences");
  if (std::abs(quotient - slope.mid) <= allowed) return;
  checked.broken({.property = "finite_differences",
                  .direction = Direction::backward,
                  .tensor = spec.name,
                  .message = text(checked.names.tensor(spec.name), " gives the slope ", slope.mid,
                                  " along a random direction, but the kernel's own forward pass has ",
                                  quotient, " +- ", allowed)});
}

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

void finite_differences(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (subject.dtype != DType::float64 || !subject.has_upstream() || !subject.wants_backward()) return;
  const Ball centre = loss(checked, subject);
  const oracle::Bounds bounds =
      oracle::bounds_for(subject, names_in(checked.result), {}, checked.judging.contract);
  for (const auto& [name, bound] : bounds.tensors) {
    const TensorSpec& spec = subject.layer->tensor(name);
    if (spec.role == Role::gradient && subject.find(spec.gradient_of) != nullptr)
      check_gradient(checked, spec, centre, bound);
  }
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
