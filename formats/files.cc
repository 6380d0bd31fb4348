#include "formats/files.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/naming.h"
#include "formats/case_metadata.h"
#include "formats/conventions.h"
#include "formats/json_document.h"
#include "formats/library_attributes.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/saved_forms.h"

namespace seqparity {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInitial = "initial.";
constexpr std::string_view kExpected = "expected.";
constexpr std::string_view kBound = "bound.";
constexpr const char* kBiasParts = "bias_parts";
constexpr const char* kNoAccumulation =
    "accumulate is only for cases in the paddle convention and the packed layout";

/// Moves out the tensors whose names start with `prefix`, and drops it.
Tensors take_prefixed(Tensors& tensors, std::string_view prefix) {
  Tensors taken;
  for (auto at = tensors.lower_bound(prefix); at != tensors.end() && at->first.starts_with(prefix);) {
    taken[at->first.substr(prefix.size())] = std::move(at->second);
    at = tensors.erase(at);
  }
  return taken;
}

bool is_real(const Layer& layer, std::string_view name) {
  const TensorSpec* spec = layer.find_tensor(name);
  return spec != nullptr && !spec->integer();
}

/// Only a case's other tensors tell its type.
bool is_wide(const Layer& layer, const LibraryTensor* theirs) {
  const TensorSpec* spec = theirs != nullptr ? layer.find_tensor(theirs->natives.front()) : nullptr;
  return spec != nullptr && spec->wide;
}

DType common_type(const Case& subject) {
  const Tensors::value_type* first = nullptr;
  for (const auto& entry : subject.tensors) {
    const DType dtype = entry.second.dtype();
    if (!is_real(*subject.layer, entry.first) || dtype == DType::int64) continue;
    if (subject.layer->tensor(entry.first).wide) continue;
    if (first == nullptr) first = &entry;
    if (dtype != first->second.dtype()) {
      throw Error(text("a case has one real type, but ", first->first, " is ", name_of(first->second.dtype()),
                       " and ", entry.first, " is ", name_of(dtype)));
    }
  }
  if (first == nullptr)
    throw Error("expected tensors of a real type, or a dtype in the metadata, but found neither");
  return first->second.dtype();
}

/// Decimals are rounded, as they are typed by hand. Binary values may not change.
Tensor in_case_type(const std::string& name, const Tensor& tensor, DType dtype, bool decimal) {
  if (!decimal) {
    if (std::optional<Tensor> exact = converted_exactly(tensor, dtype)) return std::move(*exact);
    throw Error(text(name, " is ", name_of(tensor.dtype()), ", with values that the case's ", name_of(dtype),
                     " cannot hold"));
  }
  Tensor rounded = tensor.converted(dtype);
  for (Index i = 0; i < tensor.size(); ++i) {
    if (std::isinf(rounded.get(i)) && !std::isinf(tensor.get(i))) {
      throw Error(text(name, " holds ", tensor.get(i), ", which is too large for ", name_of(dtype)));
    }
  }
  return rounded;
}

/// For a case in another data format than ours.
void translate_inputs(Case& subject, const Document& document) {
  if (subject.accumulate || !subject.initial.empty()) throw Error(kNoAccumulation);
  Tensors theirs = std::exchange(subject.tensors, {});
  const Layer& layer = *subject.layer;
  const LibraryTerms* terms = terms_of(layer, subject.data_format.convention);
  const std::string offsets = terms != nullptr ? terms->offsets : "offsets";
  if (terms != nullptr && !document.metadata.contains("layout")) {
    subject.data_format.layout =
        theirs.contains(offsets) || theirs.contains("offsets") ? Layout::packed : Layout::batch_major;
  }
  const auto is_count = [&](const std::string& name) {
    return name == "offsets" || name == offsets || name == "lengths" || name == "sequence_lens";
  };
  const std::vector<LibraryTensor> specs = library_tensors(layer, subject.data_format);
  if (!document.metadata.contains("dtype")) {
    const auto real = std::find_if(theirs.begin(), theirs.end(), [&](const auto& entry) {
      return !is_count(entry.first) && entry.second.dtype() != DType::int64 &&
             !is_wide(layer, find_library_tensor(specs, entry.first));
    });
    if (document.decimal || real == theirs.end())
      throw Error(R"(this case needs a dtype, such as "dtype": "float32")");
    subject.dtype = real->second.dtype();
  }
  for (auto& [name, tensor] : theirs) {
    const LibraryTensor* spec = find_library_tensor(specs, name);
    const DType dtype = spec != nullptr ? spec->type_in(subject.dtype) : subject.dtype;
    // Binary values of a wide tensor are refused in the library's terms, if at all.
    if (is_count(name) || (is_wide(layer, spec) && !document.decimal)) continue;
    if (document.metadata.contains("dtype") && tensor.dtype() != dtype)
      tensor = in_case_type(name, tensor, dtype, document.decimal);
  }
  import_library_inputs(subject, std::move(theirs));
  check_switches(document.metadata, subject);
}

/// Leaves in the document only what a golden file adds.
Case take_case(Document& document) {
  if (!document.unread.empty()) throw Error(document.unread.front());
  Case subject = case_from(document.metadata);
  subject.tensors = std::exchange(document.tensors, {});
  subject.initial = take_prefixed(subject.tensors, kInitial);
  for (const std::string_view prefix : {kExpected, kBound}) {
    for (auto& [name, tensor] : take_prefixed(subject.tensors, prefix)) {
      document.tensors[text(prefix, name)] = std::move(tensor);
    }
  }
  if (auto parts = subject.tensors.extract(kBiasParts))
    subject.bias_parts = parts.mapped().converted(subject.dtype);
  naming(subject.layer->name, [&] {
    import_stack(subject, document.metadata.contains("num_layers"),
                 document.metadata.contains("bidirectional"));
    const Layer& layer = *subject.layer;
    if (!subject.data_format.native()) return translate_inputs(subject, document);
    normalize_forms(layer, subject.tensors);
    normalize_forms(layer, subject.initial);
    if (!document.metadata.contains("dtype")) {
      if (document.decimal) throw Error(R"(a JSON case needs a dtype, such as "dtype": "float32")");
      subject.dtype = common_type(subject);
    }
    const Sizes widths = implied_widths(layer, subject.attributes, subject.tensors);
    for (Tensors* tensors : {&subject.tensors, &subject.initial}) {
      widen_empty_matrices(layer, widths, *tensors);
      for (auto& [name, tensor] : *tensors) {
        if (!is_real(layer, name)) continue;
        const DType dtype = type_of(layer.tensor(name), subject.dtype);
        if (tensor.dtype() != dtype) tensor = in_case_type(name, tensor, dtype, document.decimal);
      }
    }
  });
  validate(subject);
  return subject;
}

Result in_case_form(Result result, bool decimal, const Case& subject) {
  const Layer& layer = *subject.layer;
  naming(layer.name, [&] { normalize_forms(layer, result); });
  widen_empty_matrices(layer, validate(subject), result);
  for (auto& [name, tensor] : result) {
    // A wide tensor that comes in the case's 16 bits stays so, since the bound allows for that rounding.
    if (!is_real(layer, name) || tensor.dtype() == subject.dtype) continue;
    const DType dtype = type_of(layer.tensor(name), subject.dtype);
    if (decimal && printed_from(tensor, dtype)) {
      tensor = tensor.converted(dtype);
    } else if (std::optional<Tensor> exact = converted_exactly(tensor, dtype)) {
      tensor = std::move(*exact);
    }
  }
  validate(subject, result);
  return result;
}

std::vector<Result> results_from(Document document, const Case& subject) {
  check_result_metadata(document.metadata, *subject.layer);
  std::vector<Result> results;
  if (subject.data_format.native()) {
    results.push_back(std::move(document.tensors));
  } else {
    results =
        naming(subject.layer->name, [&] { return native_results(subject, std::move(document.tensors)); });
  }
  for (Result& result : results) result = in_case_form(std::move(result), document.decimal, subject);
  return results;
}

void check_golden(const Golden& golden) {
  if (golden.expected.empty()) throw Error("a golden file needs expected.NAME tensors, but this has none");
  naming("expected", [&] { validate(golden.subject, golden.expected); });
  naming("bound", [&] { validate(golden.subject, golden.bounds); });
  for (const auto& [name, tensor] : golden.expected) {
    if (tensor.dtype() != DType::int64 && !golden.bounds.contains(name)) {
      throw Error(text(kExpected, name, " needs ", kBound, name, ", which is missing"));
    }
  }
  for (const auto& [name, bound] : golden.bounds) {
    if (!golden.expected.contains(name))
      throw Error(text(kBound, name, " needs ", kExpected, name, ", which is missing"));
    for (Index i = 0; i < bound.size(); ++i) {
      if (!(bound.get(i) >= 0))
        throw Error(text(kBound, name, " must hold distances, but holds ", bound.get(i)));
    }
  }
}

DocumentView view_of(const Case& subject) {
  if (subject.layer == nullptr) throw Error("the case names no layer");
  DocumentView view{.metadata = metadata_of(subject)};
  view.add("", subject.tensors);
  view.add(kInitial, subject.initial);
  if (subject.bias_parts.size() > 0) view.tensors[kBiasParts] = &subject.bias_parts;
  return view;
}

/// `theirs` must be the case's library_inputs().
DocumentView library_view_of(const Case& subject, const Tensors& theirs) {
  if (subject.accumulate) throw Error(kNoAccumulation);
  DocumentView view{.metadata = metadata_of(subject)};
  put_library_attributes(subject, view.metadata);
  view.metadata["convention"] = name_of(subject.data_format.convention);
  view.metadata["layout"] = name_of(subject.data_format.layout);
  std::vector<std::string> wanted;
  for (const LibraryTensor& spec : library_tensors(*subject.layer, subject.data_format)) {
    if (std::find_first_of(spec.natives.begin(), spec.natives.end(), subject.wanted.begin(),
                           subject.wanted.end()) != spec.natives.end())
      wanted.push_back(spec.name);
  }
  if (!subject.wanted.empty()) view.metadata["wanted"] = join(wanted, ",");
  view.add("", theirs);
  return view;
}

void write_document(const fs::path& path, const DocumentView& view,
                    const std::vector<std::string>& attributes) {
  const bool json = lower_case(path.extension().string()) == ".json";
  write_file(path, json ? encode_json_document(view, attributes) : encode_safetensors(view));
}

}  // namespace

Case read_case(const fs::path& path, Index memory_limit) {
  return decode_case(read_document_bytes(path, memory_limit), path.string(), memory_limit);
}

void write_case(const fs::path& path, const Case& subject) {
  const Tensors theirs = subject.data_format.native() ? Tensors() : library_inputs(subject);
  const DocumentView view =
      subject.data_format.native() ? view_of(subject) : library_view_of(subject, theirs);
  write_document(path, view, attribute_names(*subject.layer, subject.data_format.convention));
}

std::string encode_case(const Case& subject) { return encode_safetensors(view_of(subject)); }

Case decode_case(std::string_view bytes, std::string_view name, Index memory_limit) {
  return naming(name, [&] {
    Document document = parse_document(bytes, memory_limit);
    return take_case(document);
  });
}

std::vector<Result> read_results(const fs::path& path, const Case& subject, Index memory_limit) {
  std::error_code unreadable;  // Reading it as a file will say why.
  if (fs::is_directory(path, unreadable)) {
    Document document = read_npy_folder(path, memory_limit);
    return naming(path.string(), [&] { return results_from(std::move(document), subject); });
  }
  const std::string bytes = read_document_bytes(path, memory_limit);
  return naming(path.string(), [&] { return results_from(parse_document(bytes, memory_limit), subject); });
}

Result decode_result(std::string_view bytes, std::string_view name, const Case& subject, Index memory_limit) {
  return naming(
      name, [&] { return std::move(results_from(parse_document(bytes, memory_limit), subject).front()); });
}

std::vector<Result> results_from(Tensors theirs, const Case& subject) {
  return results_from(Document{.tensors = std::move(theirs)}, subject);
}

void write_result(const fs::path& path, const Result& result) {
  DocumentView view{.metadata = {{"format", std::string(kFormat)}}};
  view.add("", result);
  write_document(path, view, {});
}

std::string encode_golden(const Golden& golden) {
  DocumentView view = view_of(golden.subject);
  view.add(kExpected, golden.expected);
  view.add(kBound, golden.bounds);
  return encode_safetensors(view);
}

Golden decode_golden(std::string_view bytes, std::string_view name, Index memory_limit) {
  return naming(name, [&] {
    Document document = parse_document(bytes, memory_limit);
    if (document.decimal) throw Error("a golden file must be safetensors, but this is JSON");
    Golden golden{take_case(document), take_prefixed(document.tensors, kExpected),
                  take_prefixed(document.tensors, kBound)};
    check_golden(golden);
    return golden;
  });
}

Golden read_golden(const fs::path& path, Index memory_limit) {
  return decode_golden(read_document_bytes(path, memory_limit), path.string(), memory_limit);
}

}  // namespace seqparity
