#include "cases/backend.h"

#include <array>

#include "cases/binding.h"
#include "core/text.h"

namespace seqparity {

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
    if (support.layer == &layer && support.dtype == dtype) return &support;
  }
  return nullptr;
}

std::optional<std::string> Backend::reason_to_skip(const Case& subject) const {
  const Support* support = support_for(*subject.layer, subject.dtype);
  if (support == nullptr)
    return text("does not support ", subject.layer->name, " in ", name_of(subject.dtype));
  if (!support->backward && subject.wants_backward()) return "has no backward";
  if (std::optional<std::string> exclusion = support->limits.exclusion_of(subject)) return exclusion;
  for (const std::string& tensor : support->withheld) {
    if (contains(subject.wanted_names(), tensor)) return "does not return " + tensor;
  }
  return declines ? declines(subject) : std::nullopt;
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
            .subject = &subject};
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

Result run_directly(const Backend& backend, const Case& subject) {
  Tensors memory;
  const auto place = [&](const TensorSpec& spec, const Shape& shape, const Tensor* contents) -> void* {
    const auto [slot, added] = memory.try_emplace(spec.name);
    if (added)
      slot->second = contents ? *contents : Tensor(spec.integer() ? DType::int64 : subject.dtype, shape);
    return slot->second.bytes().data();
  };
  Saved saved;
  std::shared_ptr<void> kept;
  for (const bool backward : {false, true}) {
    if (backward && !subject.wants_backward()) break;
    Call call = make_call(subject, backward, place);
    call.saved = subject.inference ? nullptr : &saved;
    call.kept = &kept;
    backward ? backend.backward(call) : backend.forward(call);
  }
  const std::vector<std::string> wanted = subject.wanted_names();
  std::erase_if(memory, [&](const auto& entry) { return !contains(wanted, entry.first); });
  return memory;
}

}  // namespace seqparity
