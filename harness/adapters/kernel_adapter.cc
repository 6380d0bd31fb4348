#include "harness/adapters/kernel_adapter.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/naming.h"
#include "core/text.h"
#include "formats/library_attributes.h"
#include "harness/adapters/adapted_call.h"

namespace seqparity {
namespace {

/// Such a kernel adds where it could have copied, and so may flush a subnormal.
bool gets_zero_bias(const Declared& declared, const Case& subject) {
  return !subject.layer->recurrent && subject.find("bias") == nullptr &&
         (declared.always.contains("bias") || contains(subject.wanted_names(), "grad_bias"));
}

class KernelAdapter {
 public:
  explicit KernelAdapter(UserKernel kernel) : kernel_(std::move(kernel)) {
    if (kernel_.declarations.empty()) throw Error("it declares no layer");
    for (const Declaration& declaration : kernel_.declarations) {
      if (declaration.layer == nullptr) throw Error("a declaration names no layer");
      naming(declaration.layer->name, [&] {
        require_convention(*declaration.layer, kernel_.data_format.convention);
        const Declared declared = parse_declaration(declaration, kernel_.data_format_of(*declaration.layer));
        if (!kernel_.forward || (declared.support.backward && !kernel_.backward && !kernel_.single_call))
          throw Error(text("it has no ", kernel_.forward ? "backward" : "forward", " function"));
        if (!declared_.emplace(std::pair(declaration.layer, declaration.dtype), declared).second)
          throw Error(text("it is declared twice for ", name_of(declaration.dtype)));
      });
    }
  }

  const UserKernel& kernel() const { return kernel_; }
  const Declared& declared(const Layer* layer, DType dtype) const {
    return declared_.at({&layer->cell(), dtype});
  }

  void call(const Call& call) const { call_user_kernel(kernel_, declared(call.layer, call.dtype), call); }

  std::optional<std::string> declines(const Case& subject) const {
    if (auto reason = reason_not_held(subject, kernel_.data_format_of(*subject.layer))) return reason;
    // The experiment past 2^31 elements enlarges the call behind the case's back, so nothing may be copied.
    if (subject.property != "large_indices") return std::nullopt;
    const Declared& own = declared(subject.layer, subject.dtype);
    const Limits& limits = own.support.limits;
    const bool adds_tensors = std::any_of(own.forms.begin(), own.forms.end(), [&](const Form& form) {
      return form.optional && !form.name.starts_with("grad_") && own.always.contains(form.name);
    });
    if (kernel_.data_format_of(*subject.layer).native() && !adds_tensors && !subject.layer->is_network() &&
        limits.max_sequences == 0 && limits.max_steps == 0 && limits.unequal_lengths &&
        limits.unsorted_lengths && limits.empty_sequences)
      return std::nullopt;
    return "--large needs a single layer in the paddle convention, any packed batch, and optional tensors "
           "left optional";
  }

  /// The permutation and the split are exact, but for two things. The zeros of a permutation spread an
  /// infinity or a NaN along its row, as those of the identity do; and a narrow type may round after each
  /// bias.
  std::optional<Case> as_given(const Case& subject, const Result& result) const {
    const Convention convention = kernel_.data_format_of(*subject.layer).convention;
    const Tensor* gradient = find(result, "grad_input");
    const bool spreads =
        lacks_input_weight(declared(subject.layer, subject.dtype), subject) &&
        !(is_finite(*subject.find("input")) && (gradient == nullptr || is_finite(*gradient)));
    const bool rounds =
        size_of(subject.dtype) < 4 || !declared(subject.layer, subject.dtype).support.contract.empty();
    const bool splits = rounds && convention != Convention::paddle && subject.has_any("bias");
    const bool adds_zeros = gets_zero_bias(declared(subject.layer, subject.dtype), subject);
    if (!spreads && !splits && !adds_zeros) return std::nullopt;
    Case given = subject;
    given.wanted = subject.wanted_names();
    if (adds_zeros)
      given.tensors["bias"] =
          Tensor(subject.dtype, subject.layer->shape_of(subject.layer->tensor("bias"), validate(subject)));
    if (splits) given.bias_parts = split_bias(subject, convention);
    if (spreads) {
      const Index columns = gate_columns(subject);
      Tensor& identity = given.tensors["input_weight"] = Tensor(subject.dtype, {columns, columns});
      for (Index i = 0; i < columns; ++i) identity.set(i * columns + i, 1);
    }
    return given;
  }

 private:
  UserKernel kernel_;
  std::map<std::pair<const Layer*, DType>, Declared> declared_;
};

}  // namespace

std::map<std::string, std::string> UserCall::named_attributes() const {
  std::map<std::string, std::string> values;
  for (const std::vector<AttributeSpec>* specs : {&layer->attributes, &layer->extra_attributes}) {
    for (const AttributeSpec& spec : *specs) {
      if (!spec.extra || limits->attributes.contains(spec.name))
        values[spec.name] = spec.value_in(attributes);
    }
  }
  if (terms_of(*layer, data_format.convention) == nullptr) return values;

  const std::vector<LibraryTensor> specs = library_tensors(*layer, data_format);
  const auto has = [&](const std::string& ours) {
    return std::any_of(tensors.begin(), tensors.end(), [&](const UserBuffer& buffer) {
      return contains(find_library_tensor(specs, buffer.name)->natives, ours);
    });
  };
  Metadata theirs;
  put_library_attributes(*layer, data_format.convention, attributes, has, theirs);
  for (const AttributeSpec& spec : library_attribute_specs(*layer, data_format.convention)) {
    if (spec.extra && limits->values_of(spec) != std::vector{spec.default_value()})
      theirs[spec.name] = spec.value_in(attributes);
  }
  return {theirs.begin(), theirs.end()};
}

DataFormat UserKernel::data_format_of(const Layer& layer) const {
  DataFormat own = data_format;
  if (usual_layout) own.layout = seqparity::usual_layout(layer, own.convention);
  return data_format_for(layer, own);
}

Backend adapt(UserKernel kernel) {
  const std::string name = kernel.name;
  const auto adapter = naming(name, [&] { return std::make_shared<const KernelAdapter>(std::move(kernel)); });
  const UserKernel& own = adapter->kernel();
  Backend backend{.name = name,
                  .claims = own.claims,
                  .recomputes_forward = own.recomputes_forward,
                  .code_path = own.code_path,
                  .data_format = own.data_format,
                  .single_call = own.single_call};
  for (const Declaration& declaration : own.declarations)
    backend.supports.push_back(adapter->declared(declaration.layer, declaration.dtype).support);
  backend.declines = [adapter](const Case& subject) { return adapter->declines(subject); };
  backend.as_given = [adapter](const Case& subject, const Result& result) {
    return adapter->as_given(subject, result);
  };
  backend.forward = [adapter](const Call& call) { adapter->call(call); };
  if (!own.single_call) backend.backward = backend.forward;
  return backend;
}

}  // namespace seqparity
