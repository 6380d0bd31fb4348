#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/naming.h"
#include "formats/elements.h"
#include "formats/file_io.h"

namespace seqparity {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 65535;

/// The header is a Python dict, whose values for plain arrays are a string, a Boolean and a tuple.
std::string_view header_value(std::string_view header, std::string_view key) {
  std::size_t at = std::min(header.find(text("'", key, "'")), header.find(text("\"", key, "\"")));
  if (at != std::string_view::npos) at = header.find_first_not_of(": ", at + key.size() + 2);
  if (at == std::string_view::npos) throw Error(text("the header has no ", key));
  const std::string_view value = header.substr(at);
  const std::size_t end = value.find_first_of(value.starts_with('(') ? ")" : ", }");
  if (end == std::string_view::npos) throw Error(text("the header ends inside ", key));
  return value.substr(0, value.starts_with('(') ? end + 1 : end);
}

ElementType parse_descr(std::string_view descr) {
  if (descr.size() == 5 && contains(std::string_view("<>|="), descr[1])) {
    const char kind = descr[2];
    const Index size = descr[3] - '0';
    const bool big_endian = descr[1] == '>';
    if ((kind == 'i' || kind == 'u') && (size == 1 || size == 2 || size == 4 || size == 8)) {
      return {DType::int64, size, kind == 'i', big_endian};
    }
    for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
      if (kind == 'f' && size == size_of(dtype)) return {dtype, size, true, big_endian};
    }
  }
  throw Error(text("the type must be float16, float32, float64 or an integer, but descr is ",
                   in_quotes(descr),
                   descr.find("V2") != std::string_view::npos ? "; save bfloat16 widened to float32" : ""));
}

Shape parse_shape(std::string_view tuple) {
  const auto refuse = [&] { throw Error("shape must be a tuple of sizes, but is " + in_quotes(tuple)); };
  if (!tuple.starts_with('(')) refuse();
  Shape shape;
  for (const std::string& part : split(tuple.substr(1, tuple.size() - 2), ',')) {
    const char* end = part.data() + part.size();
    const auto parsed = std::from_chars(part.data(), end, shape.emplace_back());
    if (parsed.ec != std::errc() || parsed.ptr != end || shape.back() < 0) refuse();
  }
  return shape;
}

/// The elements of `stored` are really in Fortran order.
Tensor in_row_order(const Tensor& stored) {
  Tensor tensor(stored.dtype(), stored.shape());
  const Index width = size_of(stored.dtype());
  for (Index from = 0; from < stored.size(); ++from) {
    Index to = 0;
    Index rest = from;
    for (const Index extent : stored.shape()) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&tensor.bytes()[to * width], &stored.bytes()[from * width], width);
  }
  return tensor;
}

std::vector<fs::path> npy_files_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    const std::string name = lower_case(entry->path().filename().string());
    if (name.ends_with(".npy") && !name.starts_with('.')) paths.push_back(entry->path());
  }
  if (error) throw Error("cannot read it: " + error.message());
  if (paths.empty()) throw Error("expected NAME.npy for each tensor, but the folder has no .npy file");
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

Tensor parse_npy(std::string_view bytes, Index memory_limit) {
  const auto take = [&](std::size_t count, std::string_view what) {
    if (count > bytes.size()) {
      throw Error(
          text("the file is truncated: its ", what, " needs ", count, " bytes, but has ", bytes.size()));
    }
    const std::string_view part = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return part;
  };
  const Index file_size = std::ssize(bytes);
  if (take(kMagic.size(), "signature") != kMagic) {
    throw Error("expected an array as numpy.save writes it, but the NUMPY signature is missing");
  }
  const int version = static_cast<unsigned char>(take(2, "version")[0]);
  if (version < 1 || version > 3) throw Error(text("the .npy version must be 1, 2 or 3, but is ", version));
  const std::string_view length = take(version == 1 ? 2 : 4, "header length");
  std::uint32_t header_size = 0;
  std::memcpy(&header_size, length.data(), length.size());
  if (header_size > kLongestHeader) {
    throw Error(text("a .npy header may have ", kLongestHeader, " bytes, but this declares ", header_size));
  }
  const std::string_view header = take(header_size, "header");

  const ElementType type = parse_descr(header_value(header, "descr"));
  const Shape shape = parse_shape(header_value(header, "shape"));
  const std::string_view fortran = header_value(header, "fortran_order");
  if (fortran != "True" && fortran != "False") {
    throw Error("fortran_order must be True or False, but is " + in_quotes(fortran));
  }
  const std::string_view data = take(stored_size(type, shape), "data");
  if (!bytes.empty()) throw Error(text("expected one array, but ", bytes.size(), " more bytes follow it"));
  const Index copies = fortran == "True" ? 2 : 1;
  require_memory(file_size + copies * element_count(shape) * size_of(type.dtype), memory_limit);
  Tensor tensor = decode_elements(type, shape, data);
  return fortran == "True" ? in_row_order(tensor) : std::move(tensor);
}

Document read_npy_folder(const fs::path& folder, Index memory_limit) {
  Document document;
  Index held = 0;
  for (const fs::path& path : naming(folder.string(), [&] { return npy_files_in(folder); })) {
    const std::string bytes = read_file(path, [&](std::string_view /*start*/, Index size) {
      require_memory(held + 2 * std::min(size, Index{1} << 61), memory_limit);
    });
    naming(path.string(), [&] {
      Tensor tensor = parse_npy(bytes, memory_limit - held);
      held += std::ssize(tensor.bytes());
      document.add_tensor(path.stem().string(), std::move(tensor));
    });
  }
  return document;
}

}  // namespace seqparity
