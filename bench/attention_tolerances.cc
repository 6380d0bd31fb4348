// Which of the self-test's linear_attention kernels fail tests like those of flash-linear-attention
// (tests/ops/test_gdn.py) and vLLM (tests/kernels/mamba/test_mamba_ssm_ssd.py). docs/gate.md has the method.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>
#include <random>

#include "core/text.h"
#include "layers/all.h"
#include "selftest/kernels/kernels.h"

namespace seqparity {
namespace {

using Lengths = std::vector<Index>;

struct Test {
  Case subject;
  /// By tensor: the limit of the relative rms error, or with `rtol` the absolute tolerance of each element.
  std::map<std::string, double> limits;
  double rtol = 0;
  /// If not empty, the kernel gets so many steps of each sequence a call, and its own last states.
  std::vector<Lengths> calls;
  /// Autograd takes the gradients of query and key back through a normalisation outside the kernel.
  bool normalised_outside = false;
  bool step_form_only = false;
};

double uniform() {
  static std::mt19937_64 engine(42);
  return (static_cast<double>(engine() >> 11) + 0.5) * 0x1p-53;
}
double normal() {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}
double sigmoid_of_uniform() { return 1 / (1 + std::exp(-uniform())); }

Tensor drawn(Index rows, Index columns, const std::function<double()>& draw) {
  Tensor tensor(DType::float64, {rows, columns});
  std::generate_n(tensor.data<double>(), tensor.size(), draw);
  return tensor;
}

Case case_of(const Lengths& lengths, int heads) {
  Case subject(linear_attention_layer(), DType::float64);
  subject.attributes.key_heads = heads;
  Lengths offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  subject.tensors["offsets"] = Tensor::of_indices(offsets);
  return subject;
}

void normalise(Tensor& tensor, Index width) {
  for (Index at = 0; at < tensor.size(); at += width) {
    double* vector = tensor.data<double>() + at;
    const double norm = std::sqrt(std::inner_product(vector, vector + width, vector, 0.0));
    for (Index j = 0; j < width; ++j) vector[j] /= norm;
  }
}

// flash-linear-attention

enum class Kind { chunk, varlen, recurrent };

struct DeltaShape {
  Lengths lengths;
  Index width;
  std::optional<double> scale;
  double slowdown = 1;   ///< Divides the log-decays.
  double undecayed = 0;  ///< The share of them that are 0.
  bool normalize = false;
  bool grouped = false;
};

Test delta_test(Kind kind, const DeltaShape& shape) {
  const int heads = shape.grouped ? 2 : 1;
  const Index states = shape.grouped ? 4 : 1;
  const Index width = shape.width;
  const Index rows = std::accumulate(shape.lengths.begin(), shape.lengths.end(), Index{0});
  const auto draw_states = [&](double (*draw)()) {
    return drawn(std::ssize(shape.lengths), states * width * width, draw);
  };
  Test test{.subject = case_of(shape.lengths, heads),
            .normalised_outside = kind == Kind::chunk && !shape.normalize,
            .step_form_only = kind == Kind::recurrent};
  test.subject.attributes.values_per_key = shape.grouped ? 2 : 1;
  test.subject.attributes.scale = shape.scale;
  test.subject.attributes.normalize = shape.normalize || kind == Kind::recurrent;

  Tensors& tensors = test.subject.tensors;
  const auto draw = kind == Kind::chunk ? uniform : normal;
  tensors["query"] = drawn(rows, heads * width, draw);
  tensors["key"] = drawn(rows, heads * width, draw);
  tensors["value"] = drawn(rows, states * width, draw);
  if (test.normalised_outside) normalise(tensors["query"], width);
  if (!test.subject.attributes.normalize) normalise(tensors["key"], width);
  tensors["beta"] = drawn(rows, states, sigmoid_of_uniform);
  tensors["decay"] = drawn(rows, states, [&] {
    return uniform() < shape.undecayed ? 0 : std::log(sigmoid_of_uniform()) / shape.slowdown;
  });
  tensors["initial_state"] = kind == Kind::chunk ? draw_states([] { return 0.0; }) : draw_states(normal);
  if (kind == Kind::recurrent) {
    test.limits = {{"output", 0.002}, {"final_state", 0.002}};
    return test;
  }
  tensors["grad_output"] = drawn(rows, states * width, normal);
  tensors["grad_final_state"] = draw_states(kind == Kind::chunk ? normal : uniform);
  const double most = kind == Kind::chunk ? 0.008 : 0.007;
  const double gates = kind == Kind::chunk ? 0.02 : 0.015;
  test.limits = {{"output", 0.005},    {"final_state", 0.005}, {"grad_query", most},
                 {"grad_key", 0.008},  {"grad_value", most},   {"grad_initial_state", most},
                 {"grad_beta", gates}, {"grad_decay", gates}};
  return test;
}

/// The library's lengths and widths, with batches cut to 2 sequences and the fewest heads that keep a group.
std::vector<Test> fla_tests(DType /*dtype*/) {
  const Lengths three = {256, 244, 500};
  const std::vector<DeltaShape> varlen = {{{15}, 60},
                                          {three, 64},
                                          {three, 64, {}, 1, 0.5},
                                          {three, 64, {}, 1, 0, false, true},
                                          {{15, 85, 200, 900, 800}, 100}};
  const std::vector<DeltaShape> chunk = {{{75, 75}, 64, 1, 0.01},
                                         {{500, 500}, 60, 1},
                                         {{256, 256}, 64, 1, 1, 0, false, true},
                                         {{512, 512}, 64, 1, 0.1, 0, true, true},
                                         {{1000, 1000}, 64, 0.1, 1, 0.5},
                                         {{1024, 1024}, 100, 1, 0.1},
                                         {{1024, 1024}, 128, 0.1, 1, 1},
                                         {{1024, 1024}, 128, 0.1, 1, 0, true},
                                         {{1500, 1500}, 128, 0.1, 10},
                                         {{2048, 2048}, 64, 0.1},
                                         {{1024, 1024}, 128, 0.1, 1, 0, false, true}};
  const std::vector<DeltaShape> recurrent = {{{63}, 64, 1},
                                             {{500, 500}, 60, 1},
                                             {{1000, 1000}, 128, 1, 0.1, 0, true, true},
                                             {{1024, 1024}, 128, 0.1},
                                             {{1024, 1024}, 128, 1, 10},
                                             {{2048, 2048}, 64, 0.1}};
  std::vector<Test> tests;
  tests.reserve(varlen.size() + chunk.size() + recurrent.size());
  for (const DeltaShape& shape : varlen) tests.push_back(delta_test(Kind::varlen, shape));
  for (const DeltaShape& shape : chunk) tests.push_back(delta_test(Kind::chunk, shape));
  for (const DeltaShape& shape : recurrent) tests.push_back(delta_test(Kind::recurrent, shape));
  return tests;
}

// vLLM

/// Mamba-2's B, C, X * dt and A * dt are the key, query, value and decay.
Test mamba_test(DType dtype, const std::vector<Lengths>& calls, int heads, Index width, double atol) {
  Lengths lengths(calls.front().size());
  for (const Lengths& call : calls)
    std::transform(call.begin(), call.end(), lengths.begin(), lengths.begin(), std::plus<>());
  const Index rows = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  const bool narrow = dtype != DType::float32;
  if (narrow) atol = 5e-2;
  Test test{.subject = case_of(lengths, heads),
            .limits = {{"output", atol}, {"final_state", atol}},
            .rtol = narrow ? 5e-2 : 5e-3,
            .calls = calls};
  test.subject.attributes.scale = 1;
  Tensors& tensors = test.subject.tensors;
  for (const char* name : {"key", "query", "value"}) tensors[name] = drawn(rows, heads * width, normal);
  const Tensor rates = drawn(1, heads, [] { return -std::exp(uniform()); });
  Tensor& decay = tensors["decay"] = drawn(rows, heads, [] { return std::log1p(std::exp(normal() - 4)); });
  Tensor& value = tensors["value"];
  for (Index i = 0; i < value.size(); ++i) value.set(i, value.get(i) * decay.get(i / width));
  for (Index i = 0; i < decay.size(); ++i) decay.set(i, decay.get(i) * rates.get(i % heads));
  return test;
}

std::vector<Test> vllm_tests(DType dtype) {
  std::vector<Test> tests;
  for (const Index width : {5, 8, 32, 128}) {
    for (const int heads : {4, 16, 32}) {
      for (const Index length : {112, 128})
        tests.push_back(mamba_test(dtype, {{length}}, heads, width, 8e-3));
    }
  }
  const std::vector<std::vector<Lengths>> batches = {
      {{64, 32}, {64, 32}},    {{8, 8}, {8, 8}, {8, 8}}, {{4, 4}, {4, 4}, {4, 4}, {4, 4}},
      {{64, 32, 16, 8, 8}},    {{5}, {1}, {1}, {1}},     {{5, 30}, {1, 2}, {1, 2}, {1, 2}},
      {{138, 225}, {138, 225}}};
  for (const std::vector<Lengths>& calls : batches) {
    for (const Index width : {5, 16, 32}) {
      for (const int heads : {4, 8})
        tests.push_back(mamba_test(dtype, calls, heads, width, &calls == &batches.back() ? 1e-2 : 5e-3));
    }
  }
  tests.push_back(mamba_test(dtype, {{8, 10}, {8, 10}}, 16, 64, 5e-3));
  tests.push_back(mamba_test(dtype, {{135, 44, 106, 101}, {135, 44, 106, 102}}, 16, 64, 1e-2));
  return tests;
}

// Running them

void copy_row(const Tensor& from, Index from_row, Tensor& to, Index to_row) {
  const Index bytes = from.columns() * size_of(from.dtype());
  std::copy_n(from.bytes().data() + from_row * bytes, bytes, to.bytes().data() + to_row * bytes);
}

Result run_in_calls(const Backend& backend, const Case& whole, const std::vector<Lengths>& calls) {
  const Offsets offsets = whole.find("offsets")->indices();
  Lengths next(offsets.begin(), offsets.end());
  Result result = {{"output", Tensor(whole.dtype, whole.find("value")->shape())}};
  for (const Lengths& lengths : calls) {
    Lengths rows;
    for (std::size_t n = 0; n < lengths.size(); ++n) {
      for (Index step = 0; step < lengths[n]; ++step) rows.push_back(next[n]++);
    }
    Case part = case_of(lengths, whole.attributes.key_heads);
    part.dtype = whole.dtype;
    part.attributes = whole.attributes;
    for (const auto& [name, tensor] : whole.tensors) {
      if (name == "offsets") continue;
      Tensor& cut = part.tensors[name] = Tensor(tensor.dtype(), {std::ssize(rows), tensor.columns()});
      for (Index i = 0; i < std::ssize(rows); ++i) copy_row(tensor, rows[i], cut, i);
    }
    if (const Tensor* state = find(result, "final_state")) part.tensors["initial_state"] = *state;
    const Result got = run_directly(backend, part);
    for (Index i = 0; i < std::ssize(rows); ++i) copy_row(got.at("output"), i, result["output"], rows[i]);
    result["final_state"] = got.at("final_state");
  }
  return result;
}

/// The values that a test compares.
std::vector<double> compared(const Test& test, const Result& result, const std::string& name) {
  std::vector<double> values = result.at(name).values();
  if (!test.normalised_outside || (name != "grad_query" && name != "grad_key")) return values;
  const Tensor& unit = *test.subject.find(name == "grad_key" ? "key" : "query");
  const Index width = unit.columns() / test.subject.attributes.key_heads;
  for (Index at = 0; at < unit.size(); at += width) {
    const double* vector = unit.data<double>() + at;
    const double along = std::inner_product(vector, vector + width, &values[at], 0.0);
    for (Index j = 0; j < width; ++j) values[at + j] -= along * vector[j];
  }
  return values;
}

/// The error as a multiple of what the test allows; infinite for NaN.
double excess(const std::vector<double>& got, const std::vector<double>& want, double limit, double rtol) {
  double largest = 0;
  double worst_element = 0;
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const double error = std::abs(got[i] - want[i]);
    if (std::isnan(error)) return INFINITY;
    largest = std::max(largest, error);
    worst_element = std::max(worst_element, error / (limit + rtol * std::abs(want[i])));
    errors += error * error;
    squares += want[i] * want[i];
  }
  if (rtol > 0) return worst_element;
  const auto count = static_cast<double>(want.size());
  return largest <= 1e-6 ? 0 : std::sqrt(errors / count) / (std::sqrt(squares / count) + 1e-8) / limit;
}

struct Entrant {
  const SelftestKernel* kernel = nullptr;
  double worst = 0;
  std::string worst_tensor;
  /// It failed a comparison that all the correct kernels pass.
  bool told_apart = false;

  bool correct() const { return kernel->expect == SelftestKernel::Expect::pass; }
};

/// The correct kernels first. A fault's float32 entry serves for every type, since its code is the same.
std::vector<Entrant> entrants() {
  std::vector<Entrant> all;
  for (const std::string_view prefix : {"correct/attention-", "faulty/attention-"}) {
    for (const SelftestKernel& kernel : selftest_kernels()) {
      const std::string& name = kernel.backend.name;
      if (name.starts_with(prefix) && !name.ends_with("-bf16") && !contains(kernel.causes, "contract:chunk"))
        all.push_back({&kernel});
    }
  }
  return all;
}

void run_test(const Test& test, DType dtype, std::vector<Entrant>& all) {
  const Case subject = converted(test.subject, dtype);
  const Backend& steps = all.front().kernel->backend;
  const Result want = run_directly(steps, converted(subject, DType::float32));
  std::vector<std::string> false_alarms;
  for (Entrant& entrant : all) {
    const Backend& backend = entrant.kernel->backend;
    const bool chunked = !backend.supports.front().contract.empty();
    if (entrant.told_apart || (test.step_form_only && chunked)) continue;
    const Result got =
        test.calls.empty() ? run_directly(backend, subject) : run_in_calls(backend, subject, test.calls);
    for (const auto& [name, limit] : test.limits) {
      const double ratio = excess(compared(test, got, name), compared(test, want, name), limit, test.rtol);
      if (ratio > entrant.worst) {
        entrant.worst = ratio;
        entrant.worst_tensor = name;
      }
      if (ratio <= 1) continue;
      if (entrant.correct()) false_alarms.push_back(name);
      entrant.told_apart = entrant.told_apart || !contains(false_alarms, name);
    }
  }
}

void report(const char* library, std::vector<Test> (*tests_in)(DType), DType dtype) {
  std::vector<Entrant> all = entrants();
  for (const Test& test : tests_in(dtype)) run_test(test, dtype, all);
  const auto count = [&](auto holds) { return std::count_if(all.begin(), all.end(), holds); };
  const Index correct = count([](const Entrant& e) { return e.correct(); });
  std::puts(text(library, ", ", name_of(dtype), ": ",
                 count([](const Entrant& e) { return !e.correct() && e.worst > 1; }), " of ",
                 std::ssize(all) - correct, " faults fail, ",
                 count([](const Entrant& e) { return e.told_apart; }),
                 " of them where all correct kernels pass; ",
                 count([](const Entrant& e) { return e.correct() && e.worst > 1; }), " of ", correct,
                 " correct kernels fail. The rest, with their worst error over its limit:")
                .c_str());
  for (const Entrant& entrant : all) {
    if (entrant.told_apart) continue;
    std::printf("  %-44s %8.2g  %s\n", entrant.kernel->backend.name.c_str(), entrant.worst,
                entrant.worst_tensor.c_str());
  }
  std::fflush(stdout);
}

}  // namespace
}  // namespace seqparity

int main() {
  using namespace seqparity;
  for (const DType dtype : {DType::float32, DType::bfloat16}) report("vLLM", vllm_tests, dtype);
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16})
    report("flash-linear-attention", fla_tests, dtype);
}
