#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "diagnosis/failure.h"
#include "oracle/judge.h"
#include "oracle/resolution.h"

namespace seqparity {
namespace diagnosis {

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

Failure::Failure(const Case& of, const Result& returned, const Contract& under, std::string only)
    : subject(of),
      result(returned),
      contract(under),
      sizes(validate(of)),
      judgement(judge(of, returned, under)),
      only_(std::move(only)) {}

bool Failure::failed(std::string_view tensor) const {
  return std::any_of(judgement.tensors.begin(), judgement.tensors.end(), [&](const TensorJudgement& judged) {
    return judged.name == tensor && judged.verdict == Verdict::fail;
  });
}

bool Failure::open(const std::string& id) const {
  return (only_.empty() || only_ == id) &&
         std::none_of(found_.begin(), found_.end(), [&](const Explanation& other) { return other.id == id; });
}

bool Failure::fits(const std::function<bool(Variant&)>& reread) const {
  Variant variant{subject, result, contract};
  variant.subject.wanted.clear();
  if (!reread(variant)) return false;
  try {
    validate(variant.subject, variant.result);
    validate(variant.subject);
  } catch (const Error&) {
    return false;
  }
  // Most readings are wrong already in forward, which is the cheaper half.
  Result outputs = variant.result;
  std::erase_if(outputs,
                [&](const auto& entry) { return subject.layer->tensor(entry.first).role != Role::output; });
  if (judgement.forward == Verdict::fail &&
      judge(variant.subject, outputs, variant.contract).worst() == Verdict::fail)
    return false;

  const Judgement again = judge(variant.subject, variant.result, variant.contract);
  if (again.worst() == Verdict::fail) return false;
  // A bound too wide to see anything confirms nothing.
  return std::any_of(again.tensors.begin(), again.tensors.end(), [&](const TensorJudgement& tensor) {
    return failed(tensor.name) && (tensor.resolution <= kBlindResolution || variant.widens || confirming());
  });
}

void rearrange(Tensor& tensor, const std::function<Index(Index)>& source) {
  const Tensor old = tensor;
  for (Index at = 0; at < tensor.size(); ++at) tensor.set(at, old.get(source(at)));
}

void rearrange_rows(Tensor& tensor, const std::vector<Index>& sources) {
  const Index width = tensor.columns();
  rearrange(tensor, [&](Index at) { return sources[at / width] * width + at % width; });
}

}  // namespace diagnosis

std::vector<Explanation> explain(const Case& subject, const Result& result, const Contract& contract,
                                 const std::string& only) {
  diagnosis::Failure failure(subject, result, contract, only);
  if (failure.judgement.worst() != Verdict::fail) return {};
  diagnosis::try_conventions(failure);
  diagnosis::try_routing(failure);
  diagnosis::try_gradients(failure);
  diagnosis::try_patterns(failure);
  diagnosis::try_precision(failure);
  return failure.found();
}

std::optional<Explanation> explain_alone(const Case& subject, const Result& result,
                                         const Contract& contract) {
  constexpr std::size_t kMostRivals = 2;
  std::vector<Explanation> fitting = explain(subject, result, contract);
  const auto both_contracts = [](const Explanation& a, const Explanation& b) {
    return a.id.starts_with("contract:") && b.id.starts_with("contract:");
  };
  fitting.erase(std::unique(fitting.begin(), fitting.end(), both_contracts), fitting.end());
  if (fitting.empty()) return std::nullopt;
  Explanation best = fitting.front();
  for (std::size_t i = 1; i < std::min(fitting.size(), kMostRivals + 1); ++i)
    best.words += "; or: " + fitting[i].words;
  return best;
}

}  // namespace seqparity
