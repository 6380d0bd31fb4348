#include "harness/properties/verdicts.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "oracle/judge.h"

namespace seqparity {
namespace {

struct Range {
  double low, high;
};

std::optional<Range> range_of(Activation activation) {
  using enum Activation;
  if (activation == sigmoid || activation == softmax || activation == sequence_softmax) return Range{0, 1};
  if (activation == tanh) return Range{-1, 1};
  return std::nullopt;
}

/// Of the columns of an output that belong to `block`.
std::optional<Range> implied_range(const Case& subject, const TensorSpec& spec, char block,
                                   const Contract& contract) {
  const Attributes& attributes = subject.attributes;
  if (spec.name == "output")
    return subject.layer->attributes.empty() ? std::nullopt : range_of(attributes.activation);
  if (spec.name == "batch_gate")
    return range_of(block == 'c' ? attributes.activation : attributes.gate_activation);
  if (spec.name != "hidden" || attributes.gate_activation != Activation::sigmoid) return std::nullopt;
  if (subject.layer->find_attribute("state_activation") != nullptr)
    return range_of(attributes.state_activation);

  // A blend stays between its ends, but for its rounding.
  std::optional<Range> range = range_of(attributes.activation);
  if (!range) return std::nullopt;
  for (const auto& [name, tensor] : subject.tensors) {
    if (subject.layer->tensor(name).content != Content::state ||
        subject.layer->tensor(name).role != Role::input)
      continue;
    for (const double value : tensor.values())
      range = Range{std::fmin(range->low, value), std::fmax(range->high, value)};
  }
  const double rounding = 8 * contract.elem * std::max(-range->low, range->high);
  return Range{range->low - rounding, range->high + rounding};
}

}  // namespace

Judgement Judging::judge(const Case& asked, const Result& result, bool random_data) const {
  const std::optional<Case> given = as_given ? as_given(asked, result) : std::nullopt;
  const Case& subject = given ? *given : asked;
  if (!recomputes_forward) return seqparity::judge(subject, result, contract, random_data);
  Result outputs;
  Result gradients;
  for (const auto& [name, tensor] : result)
    (subject.layer->tensor(name).role == Role::output ? outputs : gradients)[name] = tensor;
  Judgement judgement = seqparity::judge(subject, outputs, contract, random_data);
  if (gradients.empty()) return judgement;
  const Judgement backward = seqparity::judge(subject, gradients, contract, random_data);
  judgement.backward = backward.backward;
  judgement.tensors.insert(judgement.tensors.end(), backward.tensors.begin(), backward.tensors.end());
  std::erase_if(judgement.not_judged, [&](const std::string& name) { return gradients.contains(name); });
  return judgement;
}

Finding finding_for(const TensorJudgement& tensor, std::string property) {
  const bool failed = tensor.verdict == Verdict::fail;
  const Miss miss = tensor.first.value_or(tensor.worst);
  const std::string extent =
      failed ? text("; ", tensor.outside, " of ", tensor.elements, " elements are outside") : "";
  return {.severity = failed ? Severity::failure : Severity::warning,
          .property = std::move(property),
          .direction = tensor.direction,
          .tensor = tensor.name,
          .message = text(tensor.name, " at ", miss.describe(), extent),
          .miss = miss,
          .heat_map = tensor.heat_map};
}

std::vector<Finding> bound_findings(const Judgement& judgement) {
  std::vector<Finding> findings;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    Judgement part = judgement;
    std::erase_if(part.tensors, [&](const TensorJudgement& tensor) { return tensor.direction != direction; });
    if (const TensorJudgement* failure = part.first_failure()) {
      findings.push_back(finding_for(*failure, text(name_of(direction), "_bound")));
    }
  }
  return findings;
}

std::optional<Finding> range_finding(const Case& subject, const Result& result, const Contract& contract) {
  for (const auto& [name, tensor] : result) {
    const TensorSpec& spec = subject.layer->tensor(name);
    const std::string blocks = spec.blocks.empty() ? " " : spec.blocks;
    const Index width = tensor.columns() / std::ssize(blocks);
    for (Index block = 0; block < std::ssize(blocks); ++block) {
      const std::optional<Range> range = implied_range(subject, spec, blocks[block], contract);
      for (Index at = 0; range && at < tensor.rows() * width; ++at) {
        const double value = tensor.get(at / width * tensor.columns() + block * width + at % width);
        if (!std::isfinite(value) || (value >= range->low && value <= range->high)) continue;
        const double excess = std::max(range->low - value, value - range->high);
        return Finding{.severity = Severity::warning,
                       .property = "range",
                       .direction = Direction::forward,
                       .tensor = name,
                       .message = text(name, " at row ", at / width, ", column ", block * width + at % width,
                                       " is ", excess, " outside [", range->low, ", ", range->high, "]"),
                       .explanation = "out_of_range",
                       .diagnosis = "an activation leaves its range"};
      }
    }
  }
  return std::nullopt;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a == b) return true;
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  for (Index i = 0; i < a.size(); ++i) {
    const double x = a.get(i);
    const double y = b.get(i);
    if (std::isnan(x) ? !std::isnan(y) : x != y || std::signbit(x) != std::signbit(y)) return false;
  }
  return true;
}

}  // namespace seqparity
