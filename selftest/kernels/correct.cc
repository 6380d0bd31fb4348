// Kernels that keep their contract in ways that a careless judge would reject.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cases/network_pass.h"
#include "core/text.h"
#include "layers/all.h"
#include "selftest/kernels/catalog.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace seqparity::selftest {
namespace {

/// While it lives, this thread reads and writes subnormals as zeros, on x86-64 and AArch64.
class FlushToZero {
 public:
  FlushToZero() { set_mode(before_ | kFlushBits); }
  ~FlushToZero() { set_mode(before_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = 1 << 24;
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#endif

  std::uint64_t before_ = mode();
};

float sigmoid_through_tanh(float x) { return 0.5F + 0.5F * std::tanh(0.5F * x); }
float tanh_through_exp(float x) { return 1 - 2 / (std::exp(2 * x) + 1); }
float paddle_sigmoid(float x) { return 1 / (1 + std::exp(-std::clamp(x, -40.0F, 13.0F))); }
float paddle_tanh(float x) { return 2 / (1 + std::exp(std::min(-2 * x, 40.0F))) - 1; }

/// Adds a kernel for every layer of the engine, with every claim.
[[gnu::noinline]] Backend& add(std::vector<SelftestKernel>& list, std::string_view name,
                               std::string_view description, const Body& body,
                               std::initializer_list<DType> dtypes = {DType::float32},
                               std::string_view contract = "") {
  list.push_back({body.backend(text("correct/", name)), "Correct", std::string(description),
                  SelftestKernel::Expect::pass});
  Backend& backend = list.back().backend;
  for (const Layer* layer : all_layers()) {
    if (layer == &rnn_layer() || layer->hides_state()) continue;
    for (const DType dtype : dtypes) backend.supports.push_back({layer, dtype, std::string(contract)});
  }
  backend.claims = all_claims();
  return backend;
}

/// For kernels that carry more than they return, or that sum across the end of a chunk in another order.
void withdraw_chunks(Backend& backend) { std::erase(backend.claims, Claim::chunks); }

void add_orders_and_forms(std::vector<SelftestKernel>& list) {
  const std::initializer_list<DType> both = {DType::float32, DType::float64};
  add(list, "reversed-sums", "Sums from the last term, and adds the bias and the buffer at the end",
      Style{.order = Order::reversed, .addend_first = false, .bias_last = true}, both);
  add(list, "pairwise-sums", "Sums as a tree, and multiplies softmax by a reciprocal",
      Style{.order = Order::pairwise, .addend_first = false, .softmax = Softmax::reciprocal});
  add(list, "simd-lanes", "Keeps 8 interleaved partial sums with FMA, and blends as h + u * (c - h)",
      Style{.order = Order::lanes, .addend_first = false, .fma = true, .blend = Blend::from_first}, both);
  add(list, "split-k", "Adds 4 partial products to the buffer one by one, and computes softmax online",
      Style{.order = Order::split, .parts = 4, .bias_last = true, .softmax = Softmax::online});
  withdraw_chunks(add(list, "one-accumulator",
                      "The bias, the upstream gradient and the buffer all meet every rounding of their sum",
                      Style{.upstream_first = true}, both));
  add(list, "fma-everywhere", "Fuses every multiplication that it can, with the derivative y - y * y",
      Style{.fma = true, .blend = Blend::multiplied_out, .slope = Slope::rearranged});
  add(list, "blend-from-candidate", "Blends as c + (1 - u) * (h - c), with derivatives from the argument",
      Style{.blend = Blend::from_second, .slope = Slope::from_argument}, both);
  add(list, "multiplied-out",
      "Blends as h - u * h + u * c, with the derivatives y - y * y and (1 - y) * (1 + y)",
      Style{.blend = Blend::multiplied_out, .slope = Slope::rearranged});
  add(list, "other-activation-formulas", "Computes sigmoid through tanh, and tanh through exp",
      Style{.blend = Blend::from_first, .sigmoid = sigmoid_through_tanh, .tanh = tanh_through_exp});
  Backend& cells = add(list, "extras-in-double", "Has every layer and extra, and computes them in float64",
                       [](Pass& pass) {
                         pass.convert(DType::float64);
                         pass.run();
                       });
  withdraw_chunks(cells);
  cells.supports.clear();
  for (const Layer* layer : all_layers()) {
    if (!layer->extra_attributes.empty() && !layer->hides_state())
      cells.supports.push_back({.layer = layer, .limits = Limits::everything(*layer)});
  }
  withdraw_chunks(add(list, "double-inside", "Computes and carries everything in float64", [](Pass& pass) {
    pass.convert(DType::float64);
    pass.run({});
  }));
  add(
      list, "flush-to-zero", "Reads and writes subnormals as zeros",
      [](Pass& pass) {
        const FlushToZero flushing;
        pass.run({.addend_first = false});
      },
      both);
}

void recomputing_forward(Pass& pass) {
  if (!pass.backward) {
    pass.call.saved = nullptr;
    return pass.run({});
  }
  const Style style{.order = Order::pairwise, .bias_last = true, .fma = true, .blend = Blend::from_first};
  Saved saved;
  pass.call.saved = &saved;
  for (const TensorSpec& spec : pass.call.layer->tensors) {
    if (spec.role == Role::output) spec.optional ? pass.drop(spec.name) : void(pass.copy(spec.name));
  }
  Pass(pass.call, false).run(style);
  pass.run(style);
}

void add_partial_kernels(std::vector<SelftestKernel>& list) {
  Backend& recomputing =
      add(list, "recomputes-forward", "Saves nothing: backward runs forward again, with other rounding",
          recomputing_forward);
  recomputing.recomputes_forward = true;
  withdraw_chunks(recomputing);

  Backend& withholding =
      add(list, "withholds-tensors", "Returns neither lstm's cells nor the gate gradients", [](Pass& pass) {
        pass.drop("cell");
        pass.drop("grad_input");
        pass.run({.order = Order::lanes, .parts = 4});
      });
  withholding.supports = {{.layer = &gru_layer(), .withheld = {"grad_input"}},
                          {.layer = &lstm_layer(), .withheld = {"cell", "grad_input"}}};

  Backend& forward_only = add(list, "forward-only", "Has no backward, and takes only sigmoid gates",
                              Style{.order = Order::lanes, .parts = 16, .fma = true});
  for (Support& support : forward_only.supports) support.backward = false;
  forward_only.backward = nullptr;
  std::erase(forward_only.claims, Claim::gradient_subset);
  forward_only.declines = [](const Case& subject) -> std::optional<std::string> {
    if (subject.attributes.gate_activation == Activation::sigmoid) return std::nullopt;
    return "takes only sigmoid gates";
  };
}

void add_other_contracts(std::vector<SelftestKernel>& list) {
  add(list, "tf32", "Truncates the operands of every product to TF32",
      Style{.order = Order::split, .parts = 2, .tf32 = {true, true, true}}, {DType::float32}, "tf32");
  add(list, "paddle-activations", "Clamps the arguments of sigmoid and tanh, and declares the error",
      Style{.blend = Blend::multiplied_out, .sigmoid = paddle_sigmoid, .tanh = paddle_tanh}, {DType::float32},
      "float32:act=3.3e-6");
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    for (const bool eager : {false, true}) {
      const Style style{.addend_first = !eager, .stored = dtype, .saved = dtype, .eager = eager};
      const std::string contract = text(name_of(dtype), eager ? "-eager" : "");
      const auto body = [style](Pass& pass) {
        pass.convert(DType::float32);
        pass.run(style);
      };
      add(list, contract,
          eager ? "Rounds every elementwise operation, and accumulates products in float32"
                : "Computes in float32, and rounds whole tensors and the carried state",
          body, {dtype}, contract);
    }
  }
}

}  // namespace

void add_correct_kernels(std::vector<SelftestKernel>& list) {
  const Index first = std::ssize(list);
  add_orders_and_forms(list);
  add_partial_kernels(list);
  add_other_contracts(list);
  for (auto kernel = list.begin() + first; kernel != list.end(); ++kernel) {
    // Without its input's gradient, a layer cannot be stacked.
    if (kernel->backend.supports.front().withheld.empty()) add_networks(kernel->backend);
  }
  Backend& dropping =
      add(list, "dropout", "Drops values between layers, by a fixed mask", dropping_rightly());
  dropping.supports = {{.layer = &rnn_layer()}, {.layer = &lstm_layer()}};
  for (Support& support : dropping.supports) support.limits.take_networks(*support.layer, true);
}

}  // namespace seqparity::selftest
