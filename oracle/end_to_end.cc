#include "oracle/end_to_end.h"

#include "oracle/evaluation.h"
#include "reference/backend.h"

namespace seqparity {
namespace {

/// The case, wanting just what the result holds.
Case asking_for(const Case& subject, const Result& result) {
  Case asked = subject;
  asked.inference = false;
  asked.wanted.clear();
  for (const auto& [name, tensor] : result) asked.wanted.push_back(name);
  return asked;
}

/// About how many multiply-adds the forward pass takes, with an activation as 50.
double work_of(const Case& subject) {
  double elements = 0;
  double weights = 0;
  for (const auto& [name, tensor] : subject.tensors) {
    const Content content = subject.layer->tensor(name).content;
    (content == Content::weight || content == Content::input_weight ? weights : elements) +=
        static_cast<double>(tensor.size());
  }
  if (subject.layer->hides_state()) return 20 * state_elements(subject);
  const Tensor* input = subject.find("input");
  return 50 * elements + weights * static_cast<double>(input != nullptr ? input->rows() : 0);
}

}  // namespace

Result run_in_double(const Case& subject) {
  static const Backend plain_loops = reference::backend();
  return run_directly(plain_loops, converted(subject, DType::float64));
}

Result run_more_precisely(const Case& subject) {
  return subject.dtype == DType::float64 ? oracle::evaluate<long double>(subject, DType::float64)
                                         : run_in_double(subject);
}

void measure_end_to_end(const Case& subject, const Result& result, Judgement& judgement) {
  if (result.empty() || work_of(subject) > (subject.dtype == DType::float64 ? 1e6 : 1e8)) return;
  const Result precise = run_more_precisely(asking_for(subject, result));
  for (TensorJudgement& tensor : judgement.tensors) {
    const Tensor& got = result.at(tensor.name);
    const Tensor& want = precise.at(tensor.name);
    double error = 0;
    double top = 0;
    for (Index i = 0; i < got.size(); ++i) {
      if (!std::isfinite(want.get(i))) continue;
      top = std::max(top, std::abs(want.get(i)));
      error = std::isnan(got.get(i)) ? HUGE_VAL : std::max(error, std::abs(got.get(i) - want.get(i)));
    }
    if (top > 0) tensor.end_to_end_error = error / top;
  }
}

std::vector<std::string> rejecting_tolerances(const Case& subject, const Result& result) {
  if (result.empty()) return {};
  const Result precise = run_in_double(asking_for(subject, result));
  const auto rejects = [&](const Tolerance& tolerance) {
    for (const auto& [name, got] : result) {
      const Tensor& wanted = precise.at(name);
      for (Index i = 0; i < got.size(); ++i) {
        const double want = wanted.get(i);
        // A tolerance test would not use values that overflow the type.
        if (!std::isfinite(round_to(subject.dtype, want))) continue;
        if (!(std::abs(got.get(i) - want) <= tolerance.absolute + tolerance.relative * std::abs(want)))
          return true;
      }
    }
    return false;
  };
  std::vector<std::string> names;
  for (const Tolerance& tolerance : fixed_tolerances()) {
    if (rejects(tolerance)) names.push_back(tolerance.name);
  }
  return names;
}

double rms_distance(const Tensor& a, const Tensor& b) {
  double squares = 0;
  for (Index i = 0; i < a.size(); ++i) squares += (a.get(i) - b.get(i)) * (a.get(i) - b.get(i));
  return std::sqrt(squares / static_cast<double>(std::max<Index>(a.size(), 1)));
}

}  // namespace seqparity
