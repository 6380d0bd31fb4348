#include "oracle/truth.h"

#include "oracle/digits.h"
#include "oracle/evaluation.h"
#include "oracle/judge.h"

namespace seqparity {
namespace {

using Real = oracle::Digits<50>;

/// The function whose gradient backward computes: the outputs, weighted by their upstream gradients.
Real loss(const Case& subject, oracle::Evaluation<Real>& evaluation) {
  evaluation.forward();
  Real total = 0;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role != Role::upstream || subject.find(spec.name) == nullptr) continue;
    const std::vector<Real>& output = evaluation.values(spec.gradient_of);
    for (std::size_t i = 0; i < output.size(); ++i) total += output[i] * evaluation.values(spec.name)[i];
  }
  return total;
}

double largest_finite(const Tensor& tensor) {
  double top = 0;
  for (const double value : tensor.values())
    top = std::isfinite(value) ? std::max(top, std::abs(value)) : top;
  return top;
}

}  // namespace

Result truth(const Case& subject, DType dtype) { return oracle::evaluate<Real>(subject, dtype); }

std::optional<Result> confirmed_truth(const Case& subject) {
  // A value that cancels to zero is noise at any precision, so it need only be this small beside its tensor
  // or the upstream gradients.
  constexpr double kNoise = 1e-40;
  Result result = truth(subject, subject.dtype);
  const Result finer = finer_truth(subject, subject.dtype);
  double upstream = 0;
  for (const auto& [name, tensor] : subject.tensors) {
    if (subject.layer->tensor(name).role == Role::upstream)
      upstream = std::max(upstream, largest_finite(tensor));
  }
  for (const auto& [name, fine] : finer) {
    const Tensor& coarse = result.at(name);
    const bool is_gradient = subject.layer->tensor(name).role == Role::gradient;
    const double noise = kNoise * std::max(largest_finite(fine), is_gradient ? upstream : 0);
    for (Index i = 0; i < fine.size(); ++i) {
      if (error_over_bound(coarse.get(i), {fine.get(i), noise}) > 1) return std::nullopt;
    }
  }
  return result;
}

double truth_gradient_error(const Case& subject) {
  // The difference quotient is off by about step^2 from truncation, and 1e-50 / step from rounding.
  const Real step = 0x1p-56;
  Case plain = subject;
  plain.accumulate = false;
  plain.initial.clear();
  plain.wanted.clear();
  oracle::Evaluation<Real> evaluation(plain);
  evaluation.run();

  double worst = 0;
  for (const std::string& name : plain.wanted_names()) {
    const TensorSpec& spec = plain.layer->tensor(name);
    if (spec.role != Role::gradient) continue;
    std::vector<Real>& input = evaluation.values(spec.gradient_of);
    const std::vector<Real> original = input;
    // No two elements move alike, so that errors cannot cancel by symmetry.
    const auto direction = [](std::size_t i) { return Real(i % 2 == 0 ? 1 : -1) + Real(1) / Real(i + 3); };
    const auto loss_at = [&](const Real& distance) {
      for (std::size_t i = 0; i < input.size(); ++i) input[i] = original[i] + distance * direction(i);
      return loss(plain, evaluation);
    };
    Real difference = (loss_at(step) - loss_at(-step)) / (2 * step);
    Real scale = 1;
    for (std::size_t i = 0; i < input.size(); ++i) {
      input[i] = original[i];
      difference -= evaluation.values(name)[i] * direction(i);
      scale += abs(evaluation.values(name)[i]);
    }
    const auto error = static_cast<double>(abs(difference) / scale);
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

double truth_memory(const Case& subject) {
  // Backward keeps four values of each state, at 100 digits.
  constexpr double kBytesPerStateElement = 4 * 80;
  const bool keeps_states = subject.layer->hides_state() && subject.wants_backward();
  return 3 * judging_memory(subject) + (keeps_states ? kBytesPerStateElement * state_elements(subject) : 0);
}

}  // namespace seqparity
