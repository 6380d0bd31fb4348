#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <tuple>

#include "core/naming.h"
#include "formats/elements.h"
#include "formats/json_value.h"
#include "formats/memory.h"

namespace seqparity {
namespace {

constexpr Index kLengthBytes = 8;
constexpr Index kLargestHeader = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";

/// The first for each DType is the one that is written.
constexpr std::array<std::pair<std::string_view, ElementType>, 12> kTypes = {{
    {"F32", {DType::float32, 4}},
    {"F64", {DType::float64, 8}},
    {"F16", {DType::float16, 2}},
    {"BF16", {DType::bfloat16, 2}},
    {"I64", {DType::int64, 8}},
    {"I32", {DType::int64, 4}},
    {"I16", {DType::int64, 2}},
    {"I8", {DType::int64, 1}},
    {"U64", {DType::int64, 8, false}},
    {"U32", {DType::int64, 4, false}},
    {"U16", {DType::int64, 2, false}},
    {"U8", {DType::int64, 1, false}},
}};

struct Entry {
  std::string_view name;
  ElementType type;
  Shape shape;
  Index begin = 0;
  Index end = 0;
};

const JsonValue& field(const JsonValue& entry, std::string_view key) {
  const JsonValue* value = entry.member(key);
  if (value == nullptr) throw Error(text(key, " is missing"));
  return *value;
}

ElementType element_type(const JsonValue& dtype) {
  std::vector<std::string> known;
  for (const auto& [name, type] : kTypes) {
    if (name == dtype.scalar) return type;
    known.emplace_back(name);
  }
  throw Error(text("dtype must be one of ", join(known), ", but is ", dtype.describe()));
}

std::vector<Index> sizes_in(const JsonValue& list) {
  return naming(list.key, [&] {
    list.require_numbers();
    if (list.shape.size() != 1) throw Error("expected a list of sizes, but found nested arrays");
    std::vector<Index> sizes;
    for (const double number : list.numbers) {
      if (!(number >= 0 && number < 0x1p53) || number != std::floor(number)) {
        throw Error(text("expected whole numbers from 0 to 2^53, but found ", number));
      }
      sizes.push_back(static_cast<Index>(number));
    }
    return sizes;
  });
}

Entry parse_entry(const JsonValue& value) {
  value.require_object();
  const std::vector<Index> range = sizes_in(field(value, "data_offsets"));
  if (range.size() != 2) throw Error(text("data_offsets must have 2 values, but has ", range.size()));
  Entry entry{value.key, element_type(field(value, "dtype")), sizes_in(field(value, "shape")), range[0],
              range[1]};
  if (const Index size = stored_size(entry.type, entry.shape); size != entry.end - entry.begin) {
    throw Error(text("the shape ", describe(entry.shape), " needs ", size, " bytes, but data_offsets span ",
                     entry.end - entry.begin));
  }
  return entry;
}

void check_layout(std::vector<Entry>& entries, Index data_size) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  Index end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      throw Error(text(in_quotes(entry.name), " must start at byte ", end,
                       " of the data, with no gap or overlap, but starts at ", entry.begin));
    }
    end = entry.end;
    if (end > data_size) {
      throw Error(text("the file is truncated: ", in_quotes(entry.name), " ends at byte ", end,
                       " of the data, but there are only ", data_size));
    }
  }
  if (end != data_size) throw Error(text("the tensors take ", end, " bytes, but the data has ", data_size));
}

void add_metadata(Document& document, const JsonValue& section) {
  if (section.kind != JsonValue::Kind::null) section.require_object();
  for (const JsonValue& value : section.members) {
    if (value.kind == JsonValue::Kind::scalar) {
      document.add_metadata(value.key, value.scalar);
    } else {
      document.unread.push_back(text(in_quotes(value.key), " must be a string, but is ", value.describe()));
    }
  }
}

std::string_view type_name(DType dtype) {
  return std::find_if(kTypes.begin(), kTypes.end(),
                      [&](const auto& entry) { return entry.second.dtype == dtype; })
      ->first;
}

}  // namespace

Index safetensors_header_size(std::string_view start) {
  if (std::ssize(start) <= kLengthBytes) {
    throw Error(
        text("the file is truncated: safetensors needs at least 10 bytes, but it has ", start.size()));
  }
  if (start[kLengthBytes] != '{') throw Error("expected safetensors or JSON, but found other binary data");
  std::uint64_t size = 0;
  std::memcpy(&size, start.data(), kLengthBytes);
  if (size > kLargestHeader) {
    throw Error(text("a safetensors header may have ", describe_bytes(kLargestHeader), ", but this declares ",
                     size, " bytes"));
  }
  return static_cast<Index>(size);
}

Document parse_safetensors(std::string_view bytes, Index memory_limit) {
  const Index header_size = safetensors_header_size(bytes);
  if (header_size > std::ssize(bytes) - kLengthBytes) {
    throw Error(text("the file is truncated: its header declares ", header_size, " bytes, but only ",
                     bytes.size() - kLengthBytes, " follow"));
  }
  const JsonValue header =
      naming("header", [&] { return parse_json(bytes.substr(kLengthBytes, header_size), memory_limit); });
  const std::string_view data = bytes.substr(kLengthBytes + header_size);

  Document document;
  std::vector<Entry> entries;
  for (const JsonValue& value : header.members) {
    naming(in_quotes(value.key), [&] {
      value.key == kMetadataKey ? add_metadata(document, value) : entries.push_back(parse_entry(value));
    });
  }
  check_layout(entries, std::ssize(data));
  Index needed = std::ssize(bytes);
  for (const Entry& entry : entries) needed += element_count(entry.shape) * size_of(entry.type.dtype);
  require_memory(needed, memory_limit);
  for (const Entry& entry : entries) {
    document.add_tensor(entry.name, decode_elements(entry.type, entry.shape,
                                                    data.substr(entry.begin, entry.end - entry.begin)));
  }
  return document;
}

std::string encode_safetensors(const DocumentView& document) {
  std::vector<std::string> entries;
  for (const auto& [key, value] : document.metadata)
    entries.push_back(json_string(key) + ":" + json_string(value));
  std::string header = text("{\"", kMetadataKey, "\":{", join(entries, ","), "}");

  std::vector<const Tensor*> in_order;
  std::size_t end = 0;
  for (const Index element_size : {8, 4, 2}) {
    for (const auto& [name, tensor] : document.tensors) {
      if (size_of(tensor->dtype()) != element_size) continue;
      std::vector<std::string> shape;
      for (const Index extent : tensor->shape()) shape.push_back(text(extent));
      header += text(",", json_string(name), R"(:{"dtype":")", type_name(tensor->dtype()), R"(","shape":[)",
                     join(shape, ","), R"(],"data_offsets":[)", end, ",", end + tensor->bytes().size(), "]}");
      end += tensor->bytes().size();
      in_order.push_back(tensor);
    }
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');

  const std::uint64_t header_size = header.size();
  std::string bytes(reinterpret_cast<const char*>(&header_size), kLengthBytes);
  bytes.reserve(kLengthBytes + header_size + end);
  bytes += header;
  for (const Tensor* tensor : in_order) bytes.append(tensor->data<char>(), tensor->bytes().size());
  return bytes;
}

}  // namespace seqparity
