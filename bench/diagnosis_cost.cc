// What it costs to judge a faulty result and explain it, beside judging a correct one.

#include <chrono>
#include <cmath>
#include <cstdio>

#include "diagnosis/diagnosis.h"
#include "fuzz/generate.h"
#include "layers/all.h"
#include "oracle/judge.h"
#include "reference/backend.h"

namespace seqparity {
namespace {

Case gru_case(Index sequences, Index shortest, Index longest) {
  fuzz::Random random(1);
  fuzz::CaseRequest request{{{"width", "256"},
                             {"upstream", "all"},
                             {"wanted", "default"},
                             {"accumulate", "false"},
                             {"bias", "random"},
                             {"h0", "random"},
                             {"input_weight", "absent"}}};
  for (const AttributeSpec& spec : gru_layer().attributes) request.classes[spec.name] = spec.default_value();
  for (Index s = 0; s < sequences; ++s) request.lengths.push_back(random.between(shortest, longest));
  return fuzz::generate(gru_layer(), DType::float32, request, random);
}

void change_each(Tensor& tensor, const std::function<double(double)>& change) {
  for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, change(tensor.get(i)));
}

struct Fault {
  const char* name;
  std::function<void(Case&)> before = [](Case&) {};
  std::function<void(Result&)> after = [](Result&) {};
};

std::vector<Fault> faults() {
  const auto wobble = [](double x) { return x + 0.3 * std::sin(40 * x); };
  return {
      {"none"},
      {"origin_mode", [](Case& c) { c.attributes.origin_mode = true; }},
      {"weights in 10 bits",
       [](Case& c) {
         change_each(c.tensors["state_weight"], [](double x) { return round_to(DType::float16, x); });
       }},
      {"half a product",
       [](Case& c) { change_each(c.tensors["state_weight"], [](double x) { return x / 2; }); }},
      {"unknown, forward", [=](Case& c) { change_each(c.tensors["input"], wobble); }},
      {"unknown, backward", [=](Case& c) { change_each(c.tensors["grad_hidden"], wobble); }},
      {.name = "unknown, a weight's gradient",
       .after = [=](Result& r) { change_each(r["grad_gate_weight"], wobble); }},
  };
}

void measure(const Case& subject) {
  std::printf("GRU, float32, D = 256, %lld rows, forward and backward\n",
              static_cast<long long>(subject.find("input")->rows()));
  const Contract contract = contract_for(subject);
  double passing = 0;
  for (const Fault& fault : faults()) {
    Case solved = subject;
    fault.before(solved);
    Result result = run_directly(reference::backend(), solved);
    fault.after(result);
    std::optional<Explanation> cause;
    double seconds = HUGE_VAL;
    for (int turn = 0; turn < 2; ++turn) {
      const auto start = std::chrono::steady_clock::now();
      cause = explain_alone(
          {subject, result, contract, judge(subject, result, contract), Vocabulary(*subject.layer)});
      seconds =
          std::min(seconds, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    if (passing == 0) passing = seconds;
    std::printf("  %-30s %7.3f s %5.1f times  %s\n", fault.name, seconds, seconds / passing,
                cause ? cause->id.c_str() : "");
  }
}

}  // namespace

}  // namespace seqparity

int main() {
  seqparity::measure(seqparity::gru_case(32, 50, 200));
  seqparity::measure(seqparity::gru_case(23, 3, 10));
}
