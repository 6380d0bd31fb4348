#include "formats/conventions.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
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

Layout usual_layout(Convention convention) {
  if (convention == Convention::paddle) return Layout::packed;
  return convention == Convention::keras ? Layout::batch_major : Layout::time_major;
}

DataFormat data_format_for(const Layer& layer, const DataFormat& data_format) {
  return layer.conventions.empty() ? DataFormat() : data_format;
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

Tensors library_inputs(const Case& subject) {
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
    theirs[form.name] = translator.to_library(form, ours, subject.dtype,
                                              form.role == Role::input ? Padding::rubbish : Padding::zeros);
    placed.insert(placed.end(), parts.begin(), parts.end());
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
    if (tensor.dtype() != DType::int64) tensor = tensor.converted(subject.dtype);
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
