#include "formats/conventions.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "formats/library_attributes.h"
#include "formats/saved_forms.h"
#include "formats/translator.h"

namespace seqparity {
namespace {

using Padding = Translator::Padding;

const AttributeSpec& conventions() {
  static const AttributeSpec spec{"convention", {"paddle", "onnx", "pytorch", "keras", "fla"}};
  return spec;
}

const AttributeSpec& layouts() {
  static const AttributeSpec spec{"layout", {"packed", "time_major", "batch_major"}};
  return spec;
}

}  // namespace

std::string_view name_of(Convention convention) {
  return conventions().choices.at(static_cast<int>(convention));
}
std::string_view name_of(Layout layout) { return layouts().choices.at(static_cast<int>(layout)); }
Convention parse_convention(std::string_view name) {
  return static_cast<Convention>(conventions().parse(name));
}
Layout parse_layout(std::string_view name) { return static_cast<Layout>(layouts().parse(name)); }

Layout usual_layout(const Layer& layer, Convention convention) {
  if (const LibraryTerms* terms = terms_of(layer, convention)) return terms->layout;
  if (convention == Convention::paddle) return Layout::packed;
  return convention == Convention::keras ? Layout::batch_major : Layout::time_major;
}

DataFormat data_format_for(const Layer& layer, const DataFormat& data_format) {
  const bool has_it = data_format.convention == Convention::paddle
                          ? !layer.conventions.empty()
                          : layer.find_convention(data_format.convention) != nullptr;
  return has_it ? data_format : DataFormat();
}

void require_convention(const Layer& layer, Convention convention) {
  if (layer.conventions.empty() || data_format_for(layer, {convention}).convention == convention) return;
  std::vector<std::string> known = {text(name_of(Convention::paddle), " (our own)")};
  for (const LayerConvention& library : layer.conventions) known.emplace_back(name_of(library.convention));
  throw Error(text("this layer has no ", name_of(convention), " convention; it has ", join(known)));
}

Attributes default_attributes(const Layer& layer, Convention convention) {
  Attributes attributes = layer.default_attributes();
  const LayerConvention* own = layer.find_convention(convention);
  for (const std::string& flag : own != nullptr ? own->flags : std::vector<std::string>())
    attributes.choose(flag, 1);
  return attributes;
}

std::vector<LibraryTensor> library_tensors(const Layer& layer, const DataFormat& data_format) {
  const std::vector<Form> forms = forms_of(layer, data_format);
  return {forms.begin(), forms.end()};
}

const LibraryTensor* find_library_tensor(const std::vector<LibraryTensor>& specs, std::string_view name) {
  const auto found = std::find_if(specs.begin(), specs.end(), [&](const LibraryTensor& spec) {
    return lower_case(spec.name) == lower_case(name);
  });
  return found == specs.end() ? nullptr : &*found;
}

std::optional<std::string> reason_not_judged(const Layer& layer, Convention convention,
                                             std::string_view name) {
  const LibraryTerms* terms = terms_of(layer, convention);
  if (terms == nullptr || !contains(terms->unjudged, lower_case(name))) return std::nullopt;
  return text("the optional output ", name, " is not judged, so leave it out");
}

std::optional<std::string> reason_not_held(const Case& subject, const DataFormat& data_format) {
  const LibraryTerms* terms = terms_of(*subject.layer, data_format.convention);
  if (terms == nullptr) return std::nullopt;
  const std::string_view convention = name_of(data_format.convention);
  for (const AttributeSpec& spec : subject.layer->attributes) {
    if (!can_state(*subject.layer, data_format.convention, spec) && !spec.is_default_in(subject.attributes))
      return text("the ", convention, " convention has only ", spec.name, "=", spec.default_value());
  }
  for (const LibraryTerms::Tensor& theirs : terms->tensors) {
    const Tensor* ours = subject.find(theirs.ours);
    if (!theirs.narrow || ours == nullptr || ours->dtype() == subject.dtype) continue;
    if (!converted_exactly(*ours, subject.dtype)) {
      return text("the ", convention, " convention has ", theirs.name, " in ", name_of(subject.dtype),
                  ", which cannot hold its values");
    }
  }
  return std::nullopt;
}

Tensors library_inputs(const Case& subject) {
  if (const std::optional<std::string> reason = reason_not_held(subject, subject.data_format))
    throw Error(*reason);
  const Translator translator(subject, subject.data_format, validate(subject), offsets_in(subject.tensors));
  const std::string_view convention = name_of(subject.data_format.convention);
  Tensors ours = subject.tensors;
  put_bias_parts(subject, subject.data_format.convention, ours);
  Tensors theirs;
  std::vector<std::string> placed;
  for (const Form& form : forms_of(*subject.layer, subject.data_format)) {
    if (form.returned()) continue;
    const std::vector<std::string> parts = translator.parts_of(form);
    if (std::none_of(parts.begin(), parts.end(),
                     [&](const std::string& part) { return ours.contains(part); })) {
      if (form.optional) continue;
      throw Error(
          text("the ", convention, " convention needs ", form.natives.front(), ", which the case lacks"));
    }
    placed.insert(placed.end(), parts.begin(), parts.end());
    if (form.integer && form.extra && translator.fills_all_steps()) continue;
    theirs[form.name] = translator.to_library(form, ours, subject.dtype,
                                              form.role == Role::input ? Padding::rubbish : Padding::zeros);
  }
  for (const auto& [name, tensor] : subject.tensors) {
    if (!contains(placed, name)) throw Error(text("the ", convention, " convention has no place for ", name));
  }
  return theirs;
}

Tensors library_result(const Case& subject, const Result& result) {
  const Translator translator(subject, subject.data_format, validate(subject), offsets_in(subject.tensors));
  Tensors ours = result;
  copy_bias_gradients(*subject.layer, ours);
  for (auto& [name, tensor] : ours) {
    const TensorSpec* spec = subject.layer->find_tensor(name);
    tensor = tensor.converted(spec != nullptr ? type_of(*spec, subject.dtype) : subject.dtype);
  }
  Tensors theirs;
  for (const Form& form : forms_of(*subject.layer, subject.data_format)) {
    const std::vector<std::string> parts = translator.parts_of(form);
    if (form.returned() &&
        std::all_of(parts.begin(), parts.end(), [&](const std::string& part) { return ours.contains(part); }))
      theirs[form.name] = translator.to_library(form, ours, subject.dtype, Padding::zeros);
  }
  return theirs;
}

}  // namespace seqparity
