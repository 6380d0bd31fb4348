#include "values.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/naming.h"
#include "core/text.h"
#include "formats/case_metadata.h"
#include "formats/conventions.h"
#include "formats/files.h"
#include "formats/library_attributes.h"
#include "formats/safetensors.h"

namespace seqparity::python {
namespace {

constexpr Index kNoLimit = std::numeric_limits<Index>::max();

Tensor tensor_from(nb::handle plain) {
  const auto type = nb::cast<std::string>(plain[0]);
  Tensor tensor(type == "int64" ? DType::int64 : parse_dtype(type), nb::cast<Shape>(plain[1]));
  Py_buffer view;
  if (PyObject_GetBuffer(nb::object(plain[2]).ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const bool fits = view.len == std::ssize(tensor.bytes());
  if (fits) std::copy_n(static_cast<const std::byte*>(view.buf), view.len, tensor.bytes().begin());
  PyBuffer_Release(&view);
  if (!fits) throw Error("an array's size does not match its shape");
  return tensor;
}

/// The readers of files then accept the same forms, and give the same errors.
std::string as_file(Metadata metadata, const Tensors& tensors) {
  DocumentView view{.metadata = std::move(metadata)};
  view.metadata.emplace("format", kFormat);
  view.add("", tensors);
  return encode_safetensors(view);
}

/// A flag as a bool, a count as an int, a number as a float or None, and the others as strings.
nb::object attribute_value(const AttributeSpec& spec, const std::string& value) {
  if (spec.kind == AttributeSpec::Kind::number)
    return value == spec.default_value() ? nb::none() : nb::object(nb::float_(nb::cast(value)));
  if (value == "true" || value == "false") return nb::bool_(value == "true");
  const bool is_count = spec.of_network || spec.kind == AttributeSpec::Kind::count;
  return is_count ? nb::object(nb::int_(nb::cast(value))) : nb::cast(value);
}

/// Rounds real tensors to their types in a case of `metadata`. If that names no type, a case with a bfloat16
/// tensor is one of bfloat16, and is rounded only if its layer does not mix types.
void round_tensors(Metadata& metadata, Tensors& tensors) {
  const bool is_named = metadata.contains("dtype");
  if (!is_named && std::none_of(tensors.begin(), tensors.end(),
                                [](const auto& entry) { return entry.second.dtype() == DType::bfloat16; }))
    return;
  const DType dtype = parse_dtype(metadata.emplace("dtype", "bfloat16").first->second);
  metadata.emplace("format", kFormat);
  const Case bare = naming("case", [&] { return case_from(metadata); });
  if (!is_named && bare.layer->hides_state()) return;
  const std::vector<LibraryTensor> specs = library_tensors(*bare.layer, bare.data_format);
  for (auto& [name, tensor] : tensors) {
    if (name.ends_with("offsets") || name.ends_with("lengths") || name.ends_with("lens")) continue;
    const LibraryTensor* spec = find_library_tensor(specs, name.substr(name.find('.') + 1));
    const DType own = spec != nullptr ? spec->type_in(dtype) : dtype;
    if (tensor.dtype() != own) tensor = tensor.converted(own);
  }
}

}  // namespace

nb::tuple to_python(DType dtype, const Shape& shape, const void* elements) {
  const auto size = static_cast<std::size_t>(element_count(shape) * size_of(dtype));
  return nb::make_tuple(text(name_of(dtype)), shape, nb::bytearray(elements, size));
}

nb::dict to_python(const Tensors& tensors) {
  nb::dict plain;
  for (const auto& [name, tensor] : tensors)
    plain[name.c_str()] = to_python(tensor.dtype(), tensor.shape(), tensor.bytes().data());
  return plain;
}

Tensors tensors_from(nb::handle plain) {
  Tensors tensors;
  for (const auto [name, tensor] : nb::cast<nb::dict>(plain))
    tensors[nb::cast<std::string>(name)] = tensor_from(tensor);
  return tensors;
}

nb::tuple describe(const Layer& layer, const DataFormat& data_format, Metadata metadata,
                   const nb::dict& tensors, const std::vector<std::string>& wanted) {
  if (!data_format.native()) {
    metadata["convention"] = name_of(data_format.convention);
    metadata["layout"] = name_of(data_format.layout);
  }
  if (metadata.contains("wanted")) metadata["wanted"] = join(wanted, ",");
  nb::dict attributes;
  for (const AttributeSpec& spec : library_attribute_specs(layer, data_format.convention)) {
    if (const auto entry = metadata.extract(spec.name))
      attributes[spec.name.c_str()] = attribute_value(spec, entry.mapped());
  }
  return nb::make_tuple(metadata, tensors, attributes, wanted);
}

nb::tuple describe(const Case& subject) {
  Document file = parse_safetensors(encode_case(subject), kNoLimit);
  if (!subject.data_format.native()) file.tensors = library_inputs(subject);
  put_library_attributes(subject, file.metadata);
  const std::vector<std::string> natives = subject.wanted_names();
  std::vector<std::string> wanted;
  for (const LibraryTensor& spec : library_tensors(*subject.layer, subject.data_format)) {
    const auto is_wanted = [&](const std::string& native) { return contains(natives, native); };
    if (std::any_of(spec.natives.begin(), spec.natives.end(), is_wanted)) wanted.push_back(spec.name);
  }
  return describe(*subject.layer, subject.data_format, file.metadata, to_python(file.tensors), wanted);
}

Case case_from_python(nb::handle plain) {
  auto metadata = nb::cast<Metadata>(plain[0]);
  Tensors tensors = tensors_from(plain[1]);
  round_tensors(metadata, tensors);
  return decode_case(as_file(metadata, tensors), "case", kNoLimit);
}

nb::dict result_to_python(const Case& subject, const Result& result) {
  return to_python(subject.data_format.native() ? result : library_result(subject, result));
}

std::vector<Result> results_from_python(const Case& subject, nb::handle plain) {
  if (!subject.data_format.native()) return results_from(tensors_from(plain), subject);
  return {decode_result(as_file({}, tensors_from(plain)), "result", subject, kNoLimit)};
}

}  // namespace seqparity::python
