// All of this folder's JSON is in one file, because the library is slow to compile.

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "core/naming.h"
#include "reports/fields.h"
#include "reports/messages.h"
#include "reports/writers.h"

namespace seqparity {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kReportFormat = "seqparity-report/1";
constexpr std::string_view kWaiversFormat = "seqparity-waivers/1";
constexpr int kDeepest = 32;
/// Far above any real count, and low enough that sums of counts cannot overflow.
constexpr Index kLargestCount = Index{1} << 36;

template <class T>
Json json_of(const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    if (std::isfinite(value)) return value;
    return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return names_in<T>().at(static_cast<std::size_t>(value));
  } else if constexpr (IsOptional<T>) {
    return value ? json_of(*value) : Json();
  } else if constexpr (IsList<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(json_of(item));
    return list;
  } else if constexpr (IsMap<T>) {
    Json object = Json::object();
    for (const auto& [key, item] : value) object[key] = json_of(item);
    return object;
  } else {
    Json object;
    each_field(value, [&](const char* name, const auto& field) { object[name] = json_of(field); });
    return object;
  }
}

std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Indented, but with the many small records and lists of numbers each on one line.
void print(std::string& to, const Json& json, const std::string& indent) {
  const bool is_flat = std::none_of(json.begin(), json.end(),
                                    [](const Json& item) { return item.is_structured() && !item.empty(); });
  if (is_flat && (json.is_array() || json.size() <= 5)) {
    to += one_line(json);
    return;
  }
  const std::string inner = indent + " ";
  to += json.is_array() ? '[' : '{';
  for (auto item = json.begin(); item != json.end(); ++item) {
    to +=
        text(item == json.begin() ? "\n" : ",\n", inner, json.is_array() ? "" : one_line(item.key()) + ": ");
    print(to, *item, inner);
  }
  to += text("\n", indent, json.is_array() ? "]" : "}");
}

void add_decision(Json& json, const Decision& decision) {
  json["status"] = name_of(decision.status);
  json["reasons"] = json_of(decision.reasons);
}

void expect(bool holds, const std::string& path, std::string_view expected, const Json& found) {
  if (holds) return;
  throw Error(text(path.empty() ? "the file" : path, " must be ", expected, ", but is ",
                   found.is_array()    ? "an array"
                   : found.is_object() ? "an object"
                   : found.is_string() ? in_quotes(found.get<std::string>())
                                       : one_line(found)));
}

const Json* member(const Json& object, const std::string& path, const char* key, bool required) {
  expect(object.is_object(), path, "an object", object);
  const auto found = object.find(key);
  if (found != object.end()) return &*found;
  if (required) throw Error(text(path, path.empty() ? "" : ".", key, " is missing"));
  return nullptr;
}

double read_number(const Json& json, const std::string& path) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const double special : {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()}) {
    if (json.is_string() && json == json_of(special)) return special;
  }
  expect(json.is_number(), path, "a number", json);
  return json.get<double>();
}

template <class T>
void check(const T& /*value*/, const std::string& /*path*/) {}

void check(const HeatMap& map, const std::string& path) {
  Index cells = 0;
  if (!__builtin_mul_overflow(map.rows, map.columns, &cells) && cells == std::ssize(map.ratios)) return;
  throw Error(text(path, " is ", map.rows, " x ", map.columns, ", but has ", map.ratios.size(), " ratios"));
}

void check(const Shards& shards, const std::string& path) {
  const std::vector<Index>& present = shards.present;
  if (present.empty() || present.front() < 1 || present.back() > shards.count ||
      std::adjacent_find(present.begin(), present.end(), std::greater_equal()) != present.end()) {
    throw Error(text(path, ".present must list shards from 1 to ", shards.count, ", in order and once each"));
  }
}

void check(const Row& row, const std::string& path) {
  if (row.forward.verdicts.fail + row.backward.verdicts.fail > 0 && row.findings.empty()) {
    throw Error(text(path, " counts failed cases, but has no findings"));
  }
}

void read_symptoms(const Json& json, const std::string& path, Row& row);

/// `least` is the lowest integer allowed.
template <class T>
T read(const Json& json, const std::string& path, Index least = 0) {
  T value{};
  if constexpr (std::is_same_v<T, bool>) {
    expect(json.is_boolean(), path, "true or false", json);
    value = json.get<bool>();
  } else if constexpr (std::is_same_v<T, double>) {
    value = read_number(json, path);
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    expect(json.is_number_unsigned(), path, "a whole number", json);
    value = json.get<std::uint64_t>();
  } else if constexpr (std::is_same_v<T, Index>) {
    const double number = json.is_number_integer() ? json.get<double>() : NAN;
    expect(number >= static_cast<double>(least) && number <= kLargestCount, path, "a count or an index",
           json);
    value = json.get<Index>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    expect(json.is_string(), path, "a string", json);
    value = json.get<std::string>();
  } else if constexpr (std::is_enum_v<T>) {
    const std::vector<std::string> names = names_in<T>();
    const auto found = std::find(names.begin(), names.end(), read<std::string>(json, path));
    expect(found != names.end(), path, "one of " + join(names), json);
    value = static_cast<T>(found - names.begin());
  } else if constexpr (IsOptional<T>) {
    if (!json.is_null()) value = read<typename T::value_type>(json, path);
  } else if constexpr (IsList<T>) {
    expect(json.is_array(), path, "an array", json);
    for (const Json& item : json)
      value.push_back(read<typename T::value_type>(item, text(path, "[", value.size(), "]")));
  } else if constexpr (IsMap<T>) {
    expect(json.is_object(), path, "an object", json);
    for (auto item = json.begin(); item != json.end(); ++item) {
      value[item.key()] = read<typename T::mapped_type>(*item, text(path, "[", in_quotes(item.key()), "]"));
    }
  } else {
    each_field(value, [&]<class Field>(const char* name, Field& field) {
      if (const Json* found = member(json, path, name, !IsOptional<Field>)) {
        field = read<Field>(*found, text(path, path.empty() ? "" : ".", name),
                            std::is_same_v<T, Position> ? -1 : 0);
      }
    });
    if constexpr (std::is_same_v<T, Row>) read_symptoms(json, path, value);
    check(value, path);
  }
  return value;
}

/// A row holds all its groups in one list.
void read_symptoms(const Json& json, const std::string& path, Row& row) {
  for (const Json& group : json["findings"]) {
    const Json* symptoms = member(group, path, "symptoms", false);
    if (symptoms == nullptr) continue;
    for (FindingGroup& symptom : read<std::vector<FindingGroup>>(*symptoms, path + ".findings[].symptoms"))
      row.findings.push_back(std::move(symptom));
  }
}

Json findings_by_fault(const Row& row) {
  Json list = Json::array();
  for (const Fault& fault : faults_of(row)) {
    Json& entry = list.emplace_back(json_of(*fault.finding));
    entry["symptoms"] = Json::array();
    for (const FindingGroup* symptom : fault.symptoms) entry["symptoms"].push_back(json_of(*symptom));
  }
  return list;
}

std::string to_cbor(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

template <class Read>
auto from_cbor(std::string_view bytes, const Read& read_json) {
  try {
    return read_json(Json::from_cbor(bytes));
  } catch (const Json::exception&) {
    throw Error("a message between the gate and its worker is cut short or damaged");
  }
}

Json parse(std::string_view source) {
  if (std::ssize(source) > kLargestReportFile)
    throw Error(text("a JSON file may have 256 MB, but this has ", source.size(), " bytes"));
  if (contains(source, '\0')) throw Error("expected JSON in UTF-8, but found binary data or UTF-16");
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    const bool opens = event == object_start || event == array_start;
    if (opens && depth >= kDeepest)
      throw Error(text("JSON may be nested ", kDeepest, " deep, but this goes deeper"));
    if (event == object_start) keys.emplace_back();
    if (event == object_end) keys.pop_back();
    if (event == key && !keys.back().insert(parsed.get<std::string>()).second) {
      throw Error(text("the key ", in_quotes(parsed.get<std::string>()), " is given twice"));
    }
    return true;
  };
  try {
    return Json::parse(source, watch);
  } catch (const Json::exception& error) {
    // The library's message has its own id first, and quotes a token of any length last.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    throw Error(
        text("not valid JSON: ", message.substr(0, std::min<std::size_t>(message.find("; last read"), 200))));
  }
}

void check_format(const Json& json, std::string_view format) {
  const Json& found = *member(json, "", "format", true);
  expect(found == format, "format", in_quotes(format), found);
}

/// In a file typed by hand, keys take any letter case, and an unknown one is a mistake.
Json with_known_keys(const Json& object, const std::string& path, const std::vector<std::string>& known) {
  expect(object.is_object(), path, "an object", object);
  Json result = Json::object();
  for (auto item = object.begin(); item != object.end(); ++item) {
    const std::string key = lower_case(item.key());
    const std::string place = path.empty() ? "" : path + ": ";
    if (!contains(known, key)) throw Error(place + unknown_name("key", item.key(), known));
    if (result.contains(key)) throw Error(text(place, "the key ", in_quotes(key), " is given twice"));
    result[key] = *item;
  }
  return result;
}

// A worker sends a message for every case, so there a struct is a list of its fields, without their names.

template <class T>
Json packed(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (IsOptional<T>) {
    return value ? packed(*value) : Json();
  } else {
    Json list = Json::array();
    if constexpr (IsList<T>) {
      for (const auto& item : value) list.push_back(packed(item));
    } else if constexpr (IsMap<T>) {
      for (const auto& [key, item] : value) list.push_back(Json::array({key, packed(item)}));
    } else {
      each_field(value, [&](const char* /*name*/, const auto& field) { list.push_back(packed(field)); });
    }
    return list;
  }
}

template <class T>
void unpack(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>) {
    json.get_to(value);
  } else if constexpr (IsOptional<T>) {
    if (!json.is_null()) unpack(json, value.emplace());
  } else if constexpr (IsList<T>) {
    for (const Json& item : json) unpack(item, value.emplace_back());
  } else if constexpr (IsMap<T>) {
    for (const Json& item : json) unpack(item.at(1), value[item.at(0).get<std::string>()]);
  } else {
    std::size_t at = 0;
    each_field(value, [&](const char* /*name*/, auto& field) { unpack(json.at(at++), field); });
  }
}

template <class T>
T decoded(std::string_view bytes) {
  return from_cbor(bytes, [](const Json& json) {
    T value;
    unpack(json, value);
    return value;
  });
}

}  // namespace

Index parsing_memory(std::string_view json) {
  // Any value but the first follows a comma, a colon or a bracket. A growing container is held twice.
  constexpr Index kBytesPerValue = 128;
  const Index values =
      std::count_if(json.begin(), json.end(), [](char c) { return c == ',' || c == ':' || c == '['; });
  return 4 * std::ssize(json) + kBytesPerValue * values;
}

std::string encode_outcome(const Outcome& outcome) { return to_cbor(packed(outcome)); }

Outcome decode_outcome(std::string_view bytes) { return decoded<Outcome>(bytes); }
std::string encode_task(const Task& task) { return to_cbor(packed(task)); }
Task decode_task(std::string_view bytes) { return decoded<Task>(bytes); }

std::string to_json(const Report& report) {
  Json json;
  json["format"] = kReportFormat;
  const Decision decision = decide(report);
  add_decision(json, decision);
  json["exit_code"] = decision.exit_code();
  each_field(report, [&](const char* name, const auto& field) { json[name] = json_of(field); });
  for (std::size_t i = 0; i < report.backends.size(); ++i) {
    const BackendReport& backend = report.backends[i];
    add_decision(json["backends"][i], decide(report, backend));
    for (std::size_t j = 0; j < backend.rows.size(); ++j) {
      add_decision(json["backends"][i]["rows"][j], decide(report, backend.rows[j]));
      json["backends"][i]["rows"][j]["findings"] = findings_by_fault(backend.rows[j]);
    }
  }
  json["stale_waivers"] = json_of(stale_waivers(report));
  json["selftest_totals"] = report.selftest.empty() ? Json() : json_of(selftest_totals(report.selftest));
  std::string result;
  print(result, json, "");
  return result + "\n";
}

Report parse_report(std::string_view json, std::string_view name) {
  return naming(name, [&] {
    const Json root = parse(json);
    check_format(root, kReportFormat);
    return read<Report>(root, "");
  });
}

Waivers parse_waivers(std::string_view json, std::string_view name) {
  return naming(name, [&] {
    Json list = parse(json);
    if (!list.is_array()) {
      const Json root = with_known_keys(list, "", {"format", "waivers"});
      if (root.contains("format")) check_format(root, kWaiversFormat);
      list = *member(root, "", "waivers", true);
      expect(list.is_array(), "waivers", "an array", list);
    }
    std::vector<std::string> keys;
    const Waiver blank;
    each_field(blank, [&](const char* key, const auto& /*field*/) { keys.emplace_back(key); });
    Waivers waivers;
    for (const Json& item : list) {
      const std::string path = text("waivers[", waivers.size(), "]");
      waivers.push_back(read<Waiver>(with_known_keys(item, path, keys), path));
      naming(path, [&] { normalize(waivers.back()); });
    }
    return waivers;
  });
}

}  // namespace seqparity
