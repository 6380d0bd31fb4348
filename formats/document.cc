#include "formats/document.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"
#include "formats/file_io.h"
#include "formats/json_document.h"
#include "formats/safetensors.h"

namespace seqparity {
namespace {

using namespace std::string_view_literals;

constexpr Index kLargestJson = 256'000'000;
constexpr std::size_t kTellingBytes = 9;

/// Files that people pass by mistake, by their first bytes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kOtherKinds = {{
    {"\x93NUMPY", "one .npy array; for a result, give the folder that holds NAME.npy for each tensor"},
    {"PK\x03\x04",
     "a zip archive, as numpy.savez and torch.save write; give the folder that `unzip` makes of an .npz, or "
     "save it with safetensors"},
    {"\xff\xfe{\0"sv, "UTF-16 text; save it as UTF-8"},
    {"\xfe\xff\0{"sv, "UTF-16 text; save it as UTF-8"},
    {"\x1f\x8b\x08\x08", "a gzip archive; unpack it first"},
    {"\x89HDF", "an HDF5 file; load it with Keras, and save the model as .keras"},
    {"version https://git-lfs", "a Git LFS pointer; run git lfs pull"},
}};

/// What a file that cannot be read holds, going by its name, and how to convert it.
std::string_view kind_by_name(const std::string& extension) {
  if (extension == ".pb")
    return "an ONNX tensor; convert it with numpy.save(\"DIR/NAME.npy\", "
           "onnx.numpy_helper.to_array(onnx.load_tensor(FILE))), and give DIR";
  if (extension == ".bin" || extension == ".raw" || extension == ".dat")
    return "raw numbers, with no type or shape; convert them with numpy.save(\"DIR/NAME.npy\", "
           "numpy.fromfile(FILE, TYPE).reshape(SHAPE)), and give DIR";
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt")
    return "numbers as text, with no name or shape; convert them with numpy.save(\"DIR/NAME.npy\", "
           "numpy.loadtxt(FILE, TYPE, delimiter=...).reshape(SHAPE)), and give DIR";
  if (extension == ".pt" || extension == ".pth")
    return "a PyTorch file; convert it with safetensors.torch.save_file(torch.load(FILE, weights_only=True), "
           "\"NEW.safetensors\")";
  return "";
}

bool looks_like_document(std::string_view start) {
  const std::size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return start.substr(0, kTellingBytes).ends_with("\0\0\0\0{"sv) || first == std::string_view::npos ||
         (start[first] == '{' && start.find('\0') == std::string_view::npos &&
          start.find_first_not_of(" \t\r\n", first + 1) == start.find('"', first + 1));
}

/// Safetensors starts with a 64-bit length, whose upper bytes are not text.
bool is_binary(std::string_view start) {
  return start.substr(0, 8).find_first_of("\0\xff"sv) != std::string_view::npos;
}

void admit(std::string_view start, Index size, Index memory_limit) {
  const bool has_header = start.substr(0, kTellingBytes).ends_with("\0\0\0\0{"sv);
  for (const auto& [magic, kind] : kOtherKinds) {
    if (start.starts_with(magic) && !has_header) {
      throw Error(text("expected safetensors or JSON, but found ", kind));
    }
  }
  if (is_binary(start)) {
    if (start.size() >= kTellingBytes) safetensors_header_size(start);
  } else if (size > kLargestJson) {
    throw Error(text("a JSON file may have ", describe_bytes(kLargestJson), ", but this has ", size,
                     " bytes; use safetensors"));
  }
  require_memory(2 * std::min(size, Index{1} << 61), memory_limit);
}

}  // namespace

void Document::add_tensor(std::string_view name, Tensor tensor) {
  if (!tensors.emplace(lower_case(name), std::move(tensor)).second) {
    throw Error(text("the tensor ", in_quotes(lower_case(name)), " is given twice"));
  }
}

void Document::add_metadata(std::string_view key, std::string value) {
  if (!metadata.emplace(lower_case(key), std::move(value)).second) {
    unread.push_back(text("the key ", in_quotes(lower_case(key)), " is given twice"));
  }
}

void DocumentView::add(std::string_view prefix, const Tensors& more) {
  for (const auto& [name, tensor] : more) tensors[text(prefix, name)] = &tensor;
}

Document parse_document(std::string_view bytes, Index memory_limit) {
  if (bytes.empty()) throw Error("expected safetensors or JSON, but the file is empty");
  admit(bytes, std::ssize(bytes), memory_limit);
  return is_binary(bytes) ? parse_safetensors(bytes, memory_limit) : parse_json_document(bytes, memory_limit);
}

std::string read_document_bytes(const std::filesystem::path& path, Index memory_limit) {
  const std::string_view kind = kind_by_name(lower_case(path.extension().string()));
  return read_file(path, [&](std::string_view start, Index size) {
    if (!kind.empty() && !looks_like_document(start))
      throw Error(text("expected safetensors or JSON, but by its name this is ", kind));
    admit(start, size, memory_limit);
  });
}

}  // namespace seqparity
