#include "diagnosis/failure.h"

#include <algorithm>

#include "core/error.h"
#include "oracle/end_to_end.h"
#include "oracle/judge.h"
#include "oracle/resolution.h"
#include "oracle/sensitivity/slices.h"

namespace seqparity::diagnosis {
namespace {

bool refutes(const Judgement& judgement, const Sample& sample) {
  constexpr double kLeeway = 4;
  return std::any_of(judgement.tensors.begin(), judgement.tensors.end(), [&](const TensorJudgement& tensor) {
    return tensor.verdict == Verdict::fail && (!sample.approximate || !(tensor.worst.ratio <= kLeeway));
  });
}

bool is_valid(const Variant& variant) {
  try {
    validate(variant.subject, variant.result);
    validate(variant.subject);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Tensor* Variant::input(std::string_view name) {
  const auto found = subject.tensors.find(name);
  return found == subject.tensors.end() ? nullptr : &found->second;
}

void Variant::change_with_gradient(const std::string& name, const std::function<void(Tensor&)>& change) {
  if (Tensor* tensor = input(name)) change(*tensor);
  for (Tensors* tensors : {&result, &subject.initial}) {
    if (const auto found = tensors->find("grad_" + name); found != tensors->end()) change(found->second);
  }
}

void Variant::forget_gradient(const std::string& name) {
  result.erase("grad_" + name);
  subject.initial.erase("grad_" + name);
}

void Variant::forget_backward() {
  for (const TensorSpec& spec : subject.layer->tensors) forget_gradient(spec.name);
}

Failure::Failure(const JudgedResult& failed, std::optional<Explanation> confirm, int judgings)
    : subject(failed.subject),
      result(failed.result),
      contract(failed.contract),
      judgement(failed.judgement),
      names(failed.names),
      sizes(validate(subject)),
      graph(forward_graph(*subject.layer, subject.attributes, sizes)),
      confirm_(std::move(confirm)),
      judgings_left_(judgings) {
  if (!is_small()) sample_ = sample_of({subject, result, contract}, judgement);
  if (!sample_ || !subject.layer->is_network() || !sample_->result.contains(lead().name)) return;
  Case asked = sample_->subject;
  asked.wanted = {lead().name};
  asked.initial.clear();
  exact_ = run_in_double(asked).at(lead().name);
  miss_ = rms_distance(sample_->result.at(lead().name), *exact_);
  // A plain run of all the rows takes about a fifth as long as judging them.
  runs_left_ = static_cast<Index>(Index{4} * judgings * subject.find("input")->rows() /
                                  std::max<Index>(asked.find("input")->rows(), 1));
}

bool Failure::failed(std::string_view tensor) const {
  return std::any_of(judgement.tensors.begin(), judgement.tensors.end(), [&](const TensorJudgement& judged) {
    return judged.name == tensor && judged.verdict == Verdict::fail;
  });
}

double Failure::work_of_a_row() const {
  Index work = 0;
  for (const Node& node : graph.nodes)
    work += node.width * (node.op == Op::product    ? node.weight.rows
                          : node.op == Op::activate ? 10
                                                    : node.contraction.terms());
  return static_cast<double>(work * std::ssize(subject.layer->parts));
}

bool Failure::is_small() const {
  constexpr double kLittleWork = 30'000;
  const Shape rows = subject.layer->shape_of(subject.layer->tensor(graph.outputs.front().tensor), sizes);
  return static_cast<double>(rows.front()) * work_of_a_row() <= kLittleWork;
}

bool Failure::open(const std::string& id) const {
  return (!confirm_ || confirm_->id == id) &&
         std::none_of(found_.begin(), found_.end(), [&](const Explanation& other) { return other.id == id; });
}

/// A bound too wide to see anything confirms nothing.
bool Failure::confirms(const Judgement& again, bool widens) const {
  return again.worst() < Verdict::suspect &&
         std::any_of(
             again.tensors.begin(), again.tensors.end(),
             [&](const TensorJudgement& tensor) {
               // Balls that could not see the miss cannot see that it is gone.
               const bool sees = tensor.by_sensitivity || !lead().by_sensitivity ||
                                 tensor.resolution <= 4 * lead().resolution;
               return failed(tensor.name) &&
                      ((tensor.resolution <= oracle::kBlindResolution && sees) || widens || confirm_);
             });
}

/// A network is judged only end to end, so its sample is just run in double.
bool Failure::is_no_nearer(const Sample& part) const {
  const std::string& name = lead().name;
  if (!part.result.contains(name) || part.contract.name != contract.name || part.contract.act != contract.act)
    return false;
  Case asked = part.subject;
  asked.wanted = {name};
  asked.initial.clear();
  if (asked.tensors == sample_->subject.tensors && asked.attributes == sample_->subject.attributes && exact_)
    return !(rms_distance(part.result.at(name), *exact_) < miss_ / 4);
  return runs_left_-- <= 0 ||
         !(rms_distance(part.result.at(name), run_in_double(asked).at(name)) < miss_ / 4);
}

const Balls& Failure::lead_bounds() const {
  if (!lead_bounds_) lead_bounds_ = bounds_behind(lead(), subject, result, contract);
  return *lead_bounds_;
}

bool Failure::fits(const std::function<bool(Variant&)>& reread, bool whole_result) const {
  const auto is_refuted = [&](const Sample& part) {
    return part.subject.layer->is_network()
               ? is_no_nearer(part)
               : refutes(judge(part.subject, part.result, part.contract, {.sensitivity = false}), part);
  };
  if (screens() && reach == Reach::step) {
    Sample part = *sample_;
    if (!reread(part) || !is_valid(part) || is_refuted(part)) return false;
  }
  Variant variant{subject, result, contract};
  variant.subject.wanted.clear();
  // Backward may or may not follow a wrong forward pass.
  if (failed_forward() && !whole_result) variant.forget_backward();
  if (!reread(variant) || !is_valid(variant)) return false;
  if (screens() && reach == Reach::batch) {
    if (const std::optional<Sample> part = sample_of(variant, judgement); part && is_refuted(*part))
      return false;
  }
  JudgeOptions how = options();
  // Where one kind of rounding dominates, the draws cancel too often to go by.
  how.certify = !variant.contract.narrowed.empty();
  return may_judge() &&
         confirms(judge(variant.subject, variant.result, variant.contract, how), variant.widens);
}

bool Failure::fits(const Graph& edited) const {
  const auto judged = [&](const Case& of, const Result& all, JudgeOptions how) {
    Result asked;
    for (const auto& [name, tensor] : all) {
      // What a kernel with other equations returns as an intermediate is anybody's guess.
      const TensorSpec& spec = of.layer->tensor(name);
      const bool guess = spec.content == Content::intermediate && lead().name != name;
      if (spec.integer() || guess || (failed_forward() && spec.role != Role::output)) continue;
      asked[name] = tensor;
    }
    how.equations = &edited;
    return judge(of, asked, contract, how);
  };
  if (screens() && refutes(judged(sample_->subject, sample_->result, {.sensitivity = false}), *sample_))
    return false;
  constexpr double kMostBytes = 2e9;
  if (subject.layer->hides_state() && oracle::Slices::memory(subject, contract, &edited) > kMostBytes)
    return false;
  return may_judge() && confirms(judged(subject, result, options()), false);
}

void rearrange(Tensor& tensor, const std::function<Index(Index)>& source) {
  const Tensor old = tensor;
  for (Index at = 0; at < tensor.size(); ++at) tensor.set(at, oracle::element(old, source(at)));
}

void rearrange_rows(Tensor& tensor, const std::vector<Index>& sources) {
  const Index width = tensor.columns();
  rearrange(tensor, [&](Index at) { return sources[at / width] * width + at % width; });
}

}  // namespace seqparity::diagnosis
