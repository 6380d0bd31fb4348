#include "cases/backend.h"

#include <algorithm>
#include <array>

#include "cases/binding.h"
#include "core/text.h"
#include "layers/network.h"

namespace seqparity {
namespace {

class PlainRun final : public KernelRun {
 public:
  using KernelRun::KernelRun;

 private:
  void* place(const TensorSpec& spec, const Shape& shape, const Tensor* contents, bool fresh) override {
    Tensor& tensor = memory_[spec.name];
    if (fresh) tensor = contents ? *contents : Tensor(type_of(spec, subject_->dtype), shape);
    return tensor.bytes().data();
  }

  Tensors memory_;
};

}  // namespace

const std::vector<Claim>& all_claims() {
  static const std::vector<Claim> claims = {Claim::rerun,  Claim::threads,   Claim::batch,
                                            Claim::chunks, Claim::inference, Claim::gradient_subset};
  return claims;
}

std::string_view name_of(Claim claim) {
  constexpr std::array<std::string_view, 6> kNames = {
      "same_bits_on_rerun",  "same_bits_at_any_thread_count", "same_bits_in_any_batch",
      "same_bits_in_chunks", "same_bits_in_inference",        "same_bits_for_any_gradient_subset"};
  return kNames.at(static_cast<std::size_t>(claim));
}

const Support* Backend::support_for(const Layer& layer, DType dtype) const {
  for (const Support& support : supports) {
    if (support.layer == &layer.cell() && support.dtype == dtype) return &support;
  }
  return nullptr;
}

std::optional<std::string> Backend::reason_to_skip(const Case& subject) const {
  const Support* support = support_for(*subject.layer, subject.dtype);
  if (support == nullptr)
    return text("does not support ", subject.layer->name, " in ", name_of(subject.dtype));
  if (!support->backward && subject.wants_backward()) return "has no backward";
  if (std::optional<std::string> exclusion = support->limits.exclusion_of(subject)) return exclusion;
  for (const std::string& tensor : support->withheld.empty() ? support->withheld : subject.wanted_names()) {
    if (contains(support->withheld, without_part(tensor))) return "does not return " + without_part(tensor);
  }
  return declines ? declines(subject) : std::nullopt;
}

bool Backend::can_break(std::string_view property) const {
  if (property == "no_crash" || property == "no_hang" || property == "stays_in_bounds")
    return !works_on_copies;
  if (property == "backward_twice") return !single_call;
  return threaded || property != name_of(Claim::threads);
}

std::vector<std::string> Backend::exclusions(const Support& support) const {
  Limits limits = support.limits;
  if (works_on_copies) limits.accumulate = limits.misaligned = true;
  return limits.exclusions(*support.layer);
}

Backend make_backend(std::string name, const Kernels<float>& float32, const Kernels<double>& float64) {
  Backend backend;
  backend.name = std::move(name);
  const auto declare = [&]<class T>(const Layer& layer, DType dtype, const Kernels<T>& kernels) {
    bool in_table = false;
    with_struct_of<T>(layer, [&]<class Struct>(const Struct&) { in_table = has_layer<Struct>(kernels); });
    if (!in_table) return;
    const auto has = [&](const std::string& extra) { return contains(kernels.extras, extra); };
    backend.supports.push_back({.layer = &layer, .dtype = dtype, .limits = Limits::with_extras(layer, has)});
  };
  for (const Layer* layer : all_layers()) {
    declare(*layer, DType::float32, float32);
    declare(*layer, DType::float64, float64);
  }
  backend.forward = [&float32, &float64](const Call& call) {
    call.dtype == DType::float32 ? call_forward(float32, call) : call_forward(float64, call);
  };
  backend.backward = [&float32, &float64](const Call& call) {
    call.dtype == DType::float32 ? call_backward(float32, call) : call_backward(float64, call);
  };
  return backend;
}

Call make_call(const Case& subject, bool backward,
               const std::function<void*(const TensorSpec&, const Shape&, const Tensor*)>& place) {
  const Sizes sizes = validate(subject);
  const std::vector<std::string> wanted = subject.wanted_names();
  Call call{.layer = subject.layer,
            .dtype = subject.dtype,
            .attributes = subject.attributes,
            .accumulate = subject.accumulate,
            .options = {.threads = subject.threads},
            .subject = &subject,
            .passes = {!backward, backward}};
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (!backward && !spec.gradient_of.empty()) continue;
    const Tensor* contents = spec.returned() ? find(subject.initial, spec.name) : subject.find(spec.name);
    if (spec.returned() ? spec.optional && !contains(wanted, spec.name) : contents == nullptr) continue;
    Shape shape = subject.layer->shape_of(spec, sizes);
    void* data = place(spec, shape, contents);
    call.tensors[spec.name] = {data, std::move(shape)};
  }
  return call;
}

Result KernelRun::run() {
  const bool backward = subject_->wants_backward();
  result_.clear();
  call({.forward = true, .backward = backward && backend_.single_call});
  if (backward && !backend_.single_call) call({.forward = false, .backward = true});
  return result_;
}

Result KernelRun::run_backward_again() {
  if (backend_.single_call) return run();
  call({.forward = false, .backward = true});
  return result_;
}

void KernelRun::invoke(Call& call) { call.passes.forward ? backend_.forward(call) : backend_.backward(call); }

void KernelRun::call(Passes passes) {
  Call call = make_call(*subject_, passes.backward,
                        [&](const TensorSpec& spec, const Shape& shape, const Tensor* contents) {
                          return place(spec, shape, contents, passes.brings(spec.role));
                        });
  std::vector<std::string> left_out;
  call.passes = passes;
  call.saved = subject_->inference ? nullptr : &saved_;
  call.kept = &kept_;
  call.left_out = &left_out;
  invoke(call);

  const std::vector<std::string> wanted = subject_->wanted_names();
  for (const auto& [name, buffer] : call.tensors) {
    const TensorSpec& spec = subject_->layer->tensor(name);
    if (!passes.writes(spec.role) || !contains(wanted, name) || contains(left_out, name)) continue;
    Tensor& tensor = result_[name] = Tensor(type_of(spec, subject_->dtype), buffer.shape);
    std::copy_n(static_cast<const std::byte*>(buffer.data), tensor.bytes().size(), tensor.bytes().begin());
  }
  inspect(call);
}

Result run_directly(const Backend& backend, const Case& subject) { return PlainRun(backend, subject).run(); }

}  // namespace seqparity
