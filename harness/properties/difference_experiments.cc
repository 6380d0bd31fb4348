#include <cmath>

#include "core/text.h"
#include "harness/properties/experiments.h"
#include "layers/network.h"
#include "oracle/sensitivity/sensitivity.h"

namespace seqparity::experiments {
namespace {

/// Compares a kernel's gradients with central differences of its own forward pass.
class Differences {
 public:
  struct Method {
    std::string property;
    double step;
    double coarsest;  ///< A comparison that allows more than this share of the slope's terms shows nothing.
    /// Whether the bounds' radii are of independent errors, which add up as squares.
    bool independent;
    Cause cause;
  };

  /// `bounds` must cover the gradients and outputs_of_loss().
  Differences(CheckedCase& checked, const Case& subject, const oracle::Bounds& bounds, Method method)
      : checked_(checked),
        subject_(subject),
        bounds_(bounds),
        method_(std::move(method)),
        centre_(loss(subject)) {
    for (const std::string& name : outputs_of_loss(subject)) {
      const std::vector<double> weights = subject.find("grad_" + name)->values();
      noise_ += error_of(name, weights);
    }
  }

  static std::vector<std::string> outputs_of_loss(const Case& subject) {
    std::vector<std::string> names;
    for (const TensorSpec& spec : subject.layer->tensors) {
      if (spec.role == Role::upstream && subject.find(spec.name) != nullptr)
        names.push_back(spec.gradient_of);
    }
    return names;
  }

  /// The outputs weighted by their upstream gradients: the function that backward differentiates.
  double loss(Case forward) const {
    forward.wanted = outputs_of_loss(subject_);
    forward.initial.clear();
    forward.accumulate = false;
    const Result outputs = checked_.run(forward);
    if (outputs.size() < forward.wanted.size()) throw Declined{"it does not return every output of the loss"};
    long double total = 0;
    for (const auto& [name, output] : outputs) {
      const Tensor& weight = *subject_.find("grad_" + name);
      for (Index i = 0; i < output.size(); ++i)
        total += static_cast<long double>(weight.get(i)) * output.get(i);
    }
    return static_cast<double>(total);
  }

  double centre() const { return centre_; }

  void check(const Result& result) {
    for (const auto& [name, tensor] : result) {
      const TensorSpec& spec = subject_.layer->tensor(name);
      if (spec.role == Role::gradient && subject_.find(spec.gradient_of) != nullptr) check(spec, tensor);
    }
  }

 private:
  /// Of a weighted sum. The kernel's value and the exact one both lie in the ball, and the sum itself rounds.
  double error_of(const std::string& name, const std::vector<double>& weights) const {
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const oracle::Ball& ball = bounds_.tensors.at(name).balls.cells()[i];
      const double term = std::abs(weights[i]) * (2 * ball.rad + 4 * oracle::kOwn * ball.mag());
      total = method_.independent ? std::hypot(total, term) : total + term;
    }
    return total;
  }

  void check(const TensorSpec& spec, const Tensor& gradient) {
    const double step = method_.step;
    const Tensor& input = *subject_.find(spec.gradient_of);
    const Tensor* before = find(subject_.initial, spec.name);
    std::vector<double> direction(input.size());
    double slope = 0, scale = 0, moving = 0;
    for (Index i = 0; i < input.size(); ++i) {
      direction[i] = checked_.random.uniform(-1, 1);
      const double value = gradient.get(i) - (before != nullptr ? before->get(i) : 0);
      slope += direction[i] * value;
      scale += std::abs(direction[i] * value);
      // The moved input is rounded too.
      moving += std::abs(value) * checked_.judging.contract.elem * (2 + 2 * std::abs(input.get(i))) / step;
    }
    const auto loss_at = [&](double distance) {
      Case moved = subject_;
      for (Index i = 0; i < input.size(); ++i)
        moved.tensors.at(spec.gradient_of).set(i, input.get(i) + distance * direction[i]);
      return loss(moved);
    };
    const double ahead = loss_at(step);
    const double behind = loss_at(-step);
    const double quotient = (ahead - behind) / (2 * step);
    const double wider = (loss_at(2 * step) - loss_at(-2 * step)) / (4 * step);

    // A doubled step has four times the truncation error, and the second difference covers a kink within
    // reach.
    const double truncation = std::abs(wider - quotient) + std::abs(ahead + behind - 2 * centre_) / step;
    const double allowed =
        error_of(spec.name, direction) + moving + truncation + (method_.independent ? 2 : 6) * noise_ / step;
    if (!(allowed < method_.coarsest * std::max(scale, std::abs(quotient)))) return;
    checked_.held(method_.property);
    if (std::abs(quotient - slope) <= allowed) return;
    checked_.broken({.property = method_.property,
                     .direction = Direction::backward,
                     .tensor = spec.name,
                     .message = text(checked_.names.tensor(spec.name), " gives the slope ", slope,
                                     " along a random direction, but the kernel's own forward pass has ",
                                     quotient, " +- ", allowed),
                     .explanation = method_.cause.explanation,
                     .diagnosis = method_.cause.diagnosis});
  }

  CheckedCase& checked_;
  const Case& subject_;
  const oracle::Bounds& bounds_;
  Method method_;
  double centre_;
  double noise_ = 0;  ///< Of one loss.
};

bool has_loss(const CheckedCase& checked) {
  const std::vector<std::string> outputs = Differences::outputs_of_loss(checked.subject);
  return !outputs.empty() && checked.subject.wants_backward();
}

/// The case's own result, with zeros for the outputs of the loss that it did not ask for.
Result with_outputs_of_loss(const CheckedCase& checked) {
  Result all = checked.result;
  for (const std::string& name : Differences::outputs_of_loss(checked.subject))
    all.try_emplace(name, checked.subject.dtype, checked.subject.find("grad_" + name)->shape());
  return all;
}

/// Rounding errors are taken as those without dropout, scaled up as the kept values are.
void check_gradients_under_dropout(CheckedCase& checked, const Case& dropping, const Result& result) {
  const Case& subject = checked.subject;
  const Result shapes = with_outputs_of_loss(checked);
  if (size_of(subject.dtype) < 4 || !oracle::Sensitivity::applies(subject, nullptr)) return;
  oracle::Bounds bounds = oracle::Sensitivity(subject, shapes, checked.judging.contract).bounds();
  for (auto& [name, bound] : bounds.tensors) {
    for (oracle::Ball& ball : bound.balls.cells())
      ball.rad /= std::pow(1 - *dropping.attributes.dropout, subject.layer->depth() - 1);
  }
  Differences differences(
      checked, dropping, bounds,
      {"dropout",
       subject.dtype == DType::float64 ? 0x1p-20 : 0x1p-7,
       0.1,
       true,
       {"dropout_gradient", "with dropout, backward does not use the mask and the scale that forward used"}});
  // A mask that changes from call to call leaves nothing to compare.
  if (differences.loss(dropping) == differences.centre()) differences.check(result);
}

/// Whether the output's last row in each direction is not the last layer's final state.
bool is_output_dropped(const CheckedCase& checked, const Result& result) {
  const Layer& network = *checked.subject.layer;
  const Contract& contract = checked.judging.contract;
  const Offsets offsets = checked.subject.find("offsets")->indices();
  const Tensor* rows = find(result, "hidden");
  for (auto part = network.parts.end() - network.sides(); part != network.parts.end(); ++part) {
    const Tensor* last = find(result, "final_hidden" + part->suffix);
    for (Index at = 0; rows != nullptr && last != nullptr && at < last->size(); ++at) {
      const Index s = at / last->columns();
      if (offsets[s] == offsets[s + 1]) continue;
      const Index row =
          attributes_of(*part, checked.subject.attributes).reverse ? offsets[s] : offsets[s + 1] - 1;
      const double value =
          rows->get((row * network.sides() + part->side) * last->columns() + at % last->columns());
      if (std::abs(value - last->get(at)) > 4 * (contract.elem * std::abs(value) + contract.tiny))
        return true;
    }
  }
  return false;
}

/// No mask comes before the first layer's final states, or after the last layer's.
void check_place_of_dropout(CheckedCase& checked, const Result& result) {
  Result first_states = result;
  std::erase_if(first_states, [&](const auto& entry) {
    const TensorSpec& spec = checked.subject.layer->tensor(entry.first);
    return spec.role != Role::output || !is_per_part(spec) ||
           checked.subject.layer->parts[spec.part].layer > 0;
  });
  const bool too_early = checked.judging.judge(checked.subject, first_states).worst() == Verdict::fail;
  if (!too_early && !is_output_dropped(checked, result)) return;
  checked.broken(
      {.property = "dropout",
       .direction = Direction::forward,
       .message = too_early
                      ? "in training, dropout changes the first layer's final state"
                      : "in training with dropout, the output does not end in the last layer's final state",
       .explanation = "dropout_misplaced",
       .diagnosis = "it drops values elsewhere than between two layers"});
}

}  // namespace

void finite_differences(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (subject.dtype != DType::float64 || checked.judging.contract.grid > 0 || !has_loss(checked)) return;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : with_outputs_of_loss(checked)) names.push_back(name);
  const oracle::Bounds bounds = oracle::bounds_for(subject, names, {}, checked.judging.contract);
  Differences(checked, subject, bounds, {"finite_differences", 0x1p-20, 1e-3, false}).check(checked.result);
}

void dropout(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (subject.layer->depth() == 1) return;
  const AttributeSpec& rate = subject.layer->attribute("dropout");
  Case dropping = subject;
  rate.set(dropping.attributes,
           checked.backend.support_for(*subject.layer, subject.dtype)->limits.values_of(rate).back());
  if (!dropping.attributes.dropout) return;

  Case evaluating = dropping;
  drop_backward(evaluating);
  evaluating.inference = true;
  const Judgement evaluation = checked.judging.judge(evaluating, checked.run(evaluating));
  if (const TensorJudgement* failure = evaluation.first_failure()) {
    Finding finding = finding_for(*failure, "dropout", checked.names);
    finding.message = text("in inference with dropout=", *dropping.attributes.dropout, ": ", finding.message);
    finding.explanation = "dropout_in_inference";
    finding.diagnosis = "it drops or scales values in inference, where dropout must do nothing";
    return checked.broken(std::move(finding));
  }
  if (subject.inference) return;

  const Result result = checked.run(dropping);
  // The chance that a mask keeps all and scales nothing is nil.
  if (result == checked.result && checked.outcome.judgement.worst() == Verdict::pass &&
      subject.data == "ordinary" && result.contains("hidden") && result.at("hidden").rows() > 0 &&
      subject.attributes.activation == Activation::tanh) {
    return checked.broken(
        {.property = "dropout",
         .direction = Direction::forward,
         .message = text("in training, dropout=", *dropping.attributes.dropout, " changes no result"),
         .explanation = "ignored:dropout",
         .diagnosis = "dropout is ignored"});
  }
  check_place_of_dropout(checked, result);
  if (has_loss(checked) && !checked.outcome.failed())
    check_gradients_under_dropout(checked, dropping, result);
}

}  // namespace seqparity::experiments
