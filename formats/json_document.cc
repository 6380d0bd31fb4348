#include "formats/json_document.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/naming.h"
#include "formats/json_value.h"

namespace seqparity {
namespace {

using Kind = JsonValue::Kind;

void add_setting(Document& document, const JsonValue& value) {
  const bool is_list_of_names = value.kind == Kind::array && value.numbers.empty() &&
                                value.shape.size() == 1 && value.shape[0] == std::ssize(value.words);
  if (value.kind == Kind::scalar) {
    document.add_metadata(value.key, value.scalar);
  } else if (is_list_of_names) {
    document.add_metadata(value.key, join(value.words, ","));
  } else if (value.kind == Kind::object) {
    document.unread.push_back(unknown_name("section", value.key, {"attributes", "tensors"}));
  } else {
    document.unread.push_back(
        text(in_quotes(value.key), " must be a name, a number, true or false, but is ", value.describe()));
  }
}

void add_tensors(Document& document, JsonValue& section) {
  naming("tensors", [&] { section.require_object(); });
  for (JsonValue& value : section.members) {
    if (value.kind == Kind::null) continue;  // How Python writes an optional tensor that is absent.
    naming(in_quotes(value.key), [&] { value.require_numbers(); });
    document.add_tensor(value.key, Tensor(DType::float64, value.shape, value.numbers));
    value.numbers = std::vector<double>();
  }
}

void append_number(std::string& to, double value) {
  if (!std::isfinite(value)) {
    to += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else if (value == 0 && std::signbit(value)) {
    to += "-0.0";  // Python reads -0 as the integer 0.
  } else {
    std::array<char, 32> digits{};
    to.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
}

/// The part of a tensor from `axis` on that starts at element `next`, with each row on a line of its own.
void append_tensor(std::string& to, const Tensor& tensor, std::size_t axis, Index& next) {
  const bool is_row = axis + 1 >= tensor.shape().size();
  to += '[';
  for (Index i = 0; i < (is_row ? tensor.columns() : tensor.shape()[axis]); ++i) {
    if (i > 0) to += is_row ? ", " : ",";
    if (is_row) {
      tensor.dtype() == DType::int64 ? append(to, tensor.indices()[next])
                                     : append_number(to, tensor.get(next));
      ++next;
    } else {
      to += "\n" + std::string(6 + 2 * axis, ' ');
      append_tensor(to, tensor, axis + 1, next);
    }
  }
  to += ']';
}

}  // namespace

Document parse_json_document(std::string_view source, Index memory_limit) {
  JsonValue root = parse_json(source, memory_limit);
  root.require_object();
  Document document{.decimal = true};
  bool has_tensors = false;
  std::vector<std::string> keys;
  for (JsonValue& value : root.members) {
    const std::string key = lower_case(value.key);
    if (keys.size() < 8) keys.push_back(in_quotes(value.key));
    if (key == "tensors") {
      has_tensors = true;
      add_tensors(document, value);
    } else if (key != "attributes") {
      add_setting(document, value);
    } else if (value.kind != Kind::null) {
      naming("attributes", [&] { value.require_object(); });
      for (const JsonValue& attribute : value.members) add_setting(document, attribute);
    }
  }
  if (!has_tensors)
    throw Error("expected the key \"tensors\", but found " + (keys.empty() ? "none" : join(keys)));
  return document;
}

std::string encode_json_document(const DocumentView& document, const std::vector<std::string>& attributes) {
  std::string result = "{\n";
  std::vector<std::string> nested;
  for (const auto& [key, value] : document.metadata) {
    const std::string entry = text(json_string(key), ": ", json_string(value));
    if (contains(attributes, key)) {
      nested.push_back(entry);
    } else {
      result += text("  ", entry, ",\n");
    }
  }
  if (!nested.empty()) result += text("  \"attributes\": {", join(nested), "},\n");
  result += "  \"tensors\": {";
  const char* separator = "\n    ";
  for (const auto& [name, tensor] : document.tensors) {
    result += text(separator, json_string(name), ": ");
    Index next = 0;
    append_tensor(result, *tensor, 0, next);
    separator = ",\n    ";
  }
  result += "\n  }\n}\n";
  return result;
}

}  // namespace seqparity
