#include "formats/json_value.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"
#include "formats/memory.h"

namespace seqparity {
namespace {

using Json = nlohmann::json;
using Kind = JsonValue::Kind;

constexpr std::size_t kDeepest = 32;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array<std::pair<std::string_view, double>, 3> kNonFinite = {
    {{"NaN", std::numeric_limits<double>::quiet_NaN()}, {"Infinity", kInfinity}, {"-Infinity", -kInfinity}}};

/// Python writes NaN and Infinity bare, which JSON forbids, so they become strings.
std::string quote_non_finite(std::string_view source) {
  std::string result;
  result.reserve(source.size());
  bool in_string = false;
  while (!source.empty()) {
    const char c = source.front();
    const auto* word = in_string || (c != 'N' && c != 'I' && c != '-')
                           ? kNonFinite.end()
                           : std::find_if(kNonFinite.begin(), kNonFinite.end(),
                                          [&](const auto& entry) { return source.starts_with(entry.first); });
    if (word != kNonFinite.end()) {
      result += text("\"", word->first, "\"");
      source.remove_prefix(word->first.size());
      continue;
    }
    if (c == '"') in_string = !in_string;
    const std::string_view unit = source.substr(0, in_string && c == '\\' ? 2 : 1);
    result += unit;
    source.remove_prefix(unit.size());
  }
  return result;
}

/// What parsing could take at its peak, when a growing vector is held twice.
Index memory_estimate(std::string_view source) {
  const auto count = [&](char c) -> Index { return std::count(source.begin(), source.end(), c); };
  return 2 * std::ssize(source) +
         2 * (count(',') * Index{sizeof(double)} + count(':') * Index{sizeof(JsonValue)} +
              count('"') * Index{sizeof(std::string)});
}

/// Flattens one array, with all that is nested in it, into `array`.
class ArrayBuilder {
 public:
  explicit ArrayBuilder(JsonValue* array = nullptr) : array_(array) {}

  std::size_t depth() const { return counts_.size(); }

  void open() {
    if (!counts_.empty()) ++counts_.back();
    counts_.push_back(0);
    if (depth() <= array_->shape.size()) return;
    if (!array_->numbers.empty()) spoil("a number", "a nested array");
    array_->shape.push_back(-1);
  }

  void close() {
    const Index count = counts_.back();
    Index& extent = array_->shape[depth() - 1];
    counts_.pop_back();
    if (extent < 0) extent = count;
    if (extent != count)
      spoil(text(extent, extent == 1 ? " value" : " values", ", as in the first row,"), text(count));
  }

  void add(double number) {
    ++counts_.back();
    if (depth() != array_->shape.size()) spoil("an array", "a number");
    array_->numbers.push_back(number);
  }

  void add_other(const std::string& found) {
    ++counts_.back();
    spoil("a number", found);
  }

  void add(std::string word) {
    for (const auto& [name, number] : kNonFinite) {
      if (word == name) return add(number);
    }
    add_other(in_quotes(word));
    array_->words.push_back(std::move(word));
  }

 private:
  void spoil(std::string_view expected, std::string_view found) {
    if (!array_->flaw.empty()) return;
    std::string place;
    for (const Index count : counts_) {
      if (count > 0) place += text("[", count - 1, "]");
    }
    array_->flaw = text("expected ", expected, " at ", place, ", but found ", found);
  }

  JsonValue* array_;
  std::vector<Index> counts_;  ///< The items so far in each open array.
};

/// The receiver of nlohmann's SAX events.
class TreeBuilder {
 public:
  explicit TreeBuilder(JsonValue& root) : current_(&root) {}

  bool null() {
    if (in_array()) array_.add_other("null");
    return true;
  }
  bool boolean(bool value) {
    if (!in_array()) return scalar(value ? "true" : "false");
    array_.add_other(value ? "true" : "false");
    return true;
  }
  /// Only numbers with a minus sign come here, so 0 is -0.
  bool number_integer(std::int64_t value) {
    return in_array() ? number(value == 0 ? -0.0 : static_cast<double>(value)) : scalar(text(value));
  }
  bool number_unsigned(std::uint64_t value) {
    return in_array() ? number(static_cast<double>(value)) : scalar(text(value));
  }
  bool number_float(double value, const std::string& digits) {
    return in_array() ? number(value) : scalar(digits);
  }
  bool string(std::string& value) {
    if (!in_array()) return scalar(std::move(value));
    array_.add(std::move(value));
    return true;
  }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool start_object(std::size_t /*size*/) {
    require_room();
    if (in_array()) {
      array_.add_other("an object");
      array_.open();
    } else {
      current_->kind = Kind::object;
      objects_.push_back(current_);
    }
    return true;
  }
  bool key(std::string& name) {
    if (in_array()) return true;
    current_ = &objects_.back()->members.emplace_back();
    current_->key = std::move(name);
    return true;
  }
  bool end_object() {
    if (in_array()) return end_array();
    std::vector<std::string_view> keys;
    for (const JsonValue& member : objects_.back()->members) keys.emplace_back(member.key);
    std::sort(keys.begin(), keys.end());
    const auto repeated = std::adjacent_find(keys.begin(), keys.end());
    if (repeated != keys.end()) throw Error(text("the key ", in_quotes(*repeated), " is given twice"));
    objects_.pop_back();
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    require_room();
    if (!in_array()) {
      current_->kind = Kind::array;
      array_ = ArrayBuilder(current_);
    }
    array_.open();
    return true;
  }
  bool end_array() {
    array_.close();
    return true;
  }

  static bool parse_error(std::size_t /*position*/, const std::string& token, const Json::exception& error) {
    // The library's message has its own id first, and quotes a token of any length and encoding.
    std::string message = error.what();
    message.erase(0, message.find("] ") + 2);
    const std::size_t quote = message.rfind("'" + token + "'");
    constexpr std::size_t kTail = 20;
    if (quote != std::string::npos) {
      message.replace(quote, token.size() + 2,
                      json_string(token.substr(std::max(token.size(), kTail) - kTail)));
    }
    throw Error("not valid JSON: " + message);
  }

 private:
  bool in_array() const { return array_.depth() > 0; }

  void require_room() const {
    if (objects_.size() + array_.depth() < kDeepest) return;
    throw Error(text("JSON may be nested ", kDeepest, " deep, but this goes deeper"));
  }

  bool number(double value) {
    array_.add(value);
    return true;
  }
  bool scalar(std::string value) {
    current_->kind = Kind::scalar;
    current_->scalar = std::move(value);
    return true;
  }

  JsonValue* current_;  ///< Where the next value goes.
  std::vector<JsonValue*> objects_;
  ArrayBuilder array_;
};

}  // namespace

const JsonValue* JsonValue::member(std::string_view name) const {
  const auto found =
      std::find_if(members.begin(), members.end(), [&](const JsonValue& value) { return value.key == name; });
  return found == members.end() ? nullptr : &*found;
}

std::string JsonValue::describe() const {
  if (kind == Kind::scalar) return in_quotes(scalar);
  return kind == Kind::null ? "null" : kind == Kind::array ? "an array" : "an object";
}

void JsonValue::require_object() const {
  if (kind != Kind::object) throw Error("expected a JSON object, but found " + describe());
}

void JsonValue::require_numbers() const {
  if (kind != Kind::array) throw Error("expected an array of numbers, but found " + describe());
  if (!flaw.empty()) throw Error(flaw);
}

JsonValue parse_json(std::string_view source, Index memory_limit) {
  require_memory(memory_estimate(source), memory_limit);
  // The parser would take a NUL for the end, and ignore all that follows.
  if (const std::size_t nul = source.find('\0'); nul != std::string_view::npos) {
    throw Error(text("not valid JSON: byte ", nul, " is NUL"));
  }
  JsonValue root;
  TreeBuilder builder(root);
  const bool plain =
      source.find("NaN") == std::string_view::npos && source.find("Infinity") == std::string_view::npos;
  const std::string quoted = plain ? "" : quote_non_finite(source);
  Json::sax_parse(plain ? source : quoted, &builder);
  return root;
}

std::string json_string(std::string_view value) {
  return Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace seqparity
