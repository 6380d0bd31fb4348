#include "diagnosis/failure.h"

#include <algorithm>

#include "core/error.h"
#include "oracle/judge.h"
#include "oracle/resolution.h"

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
}

bool Failure::failed(std::string_view tensor) const {
  return std::any_of(judgement.tensors.begin(), judgement.tensors.end(), [&](const TensorJudgement& judged) {
    return judged.name == tensor && judged.verdict == Verdict::fail;
  });
}

double Failure::work_of_a_row() const {
  Index work = 0;
  for (const Node& node : graph.nodes)
    work += node.width * (node.op == Op::product ? node.weight.rows : node.op == Op::activate ? 10 : 1);
  return static_cast<double>(work);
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
  return again.worst() != Verdict::fail &&
         std::any_of(again.tensors.begin(), again.tensors.end(), [&](const TensorJudgement& tensor) {
           return failed(tensor.name) &&
                  (tensor.resolution <= oracle::kBlindResolution || widens || confirm_);
         });
}

bool Failure::fits(const std::function<bool(Variant&)>& reread, bool whole_result) const {
  const auto is_refuted = [](const Sample& part) {
    return refutes(judge(part.subject, part.result, part.contract), part);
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
  return may_judge() && confirms(judge(variant.subject, variant.result, variant.contract), variant.widens);
}

bool Failure::fits(const Graph& edited) const {
  const auto judged = [&](const Case& of, const Result& all) {
    Result asked;
    std::vector<std::string> tensors;
    for (const auto& [name, tensor] : all) {
      // What a kernel with other equations returns as an intermediate is anybody's guess.
      const TensorSpec& spec = of.layer->tensor(name);
      const bool guess = spec.content == Content::intermediate && lead().name != name;
      if (spec.integer() || guess || (failed_forward() && spec.role != Role::output)) continue;
      asked[name] = tensor;
      tensors.push_back(name);
    }
    return compare(of, asked, oracle::bounds_for(edited, of, tensors, asked, contract), contract);
  };
  if (screens() && refutes(judged(sample_->subject, sample_->result), *sample_)) return false;
  return may_judge() && confirms(judged(subject, result), false);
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
