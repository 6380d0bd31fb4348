#include "reports/outcome_bytes.h"

#include "core/error.h"
#include "reports/fields.h"

namespace seqparity {
namespace {

template <class T>
void put(std::string& bytes, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else if constexpr (std::is_enum_v<T>) {
    put(bytes, static_cast<std::uint8_t>(value));
  } else if constexpr (IsOptional<T>) {
    put(bytes, value.has_value());
    if (value) put(bytes, *value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    put(bytes, value.size());
    bytes += value;
  } else if constexpr (IsList<T>) {
    put(bytes, value.size());
    for (const auto& item : value) put(bytes, item);
  } else if constexpr (IsMap<T>) {
    put(bytes, value.size());
    for (const auto& [key, item] : value) {
      put(bytes, key);
      put(bytes, item);
    }
  } else {
    each_field(value, [&](const char* /*name*/, const auto& field) { put(bytes, field); });
  }
}

void require(bool intact) {
  if (!intact) throw Error("the outcome from the worker is cut short or damaged");
}

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
  require(count <= bytes.size());
  const std::string_view part = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return part;
}

template <class T>
T take(std::string_view& bytes) {
  T value{};
  if constexpr (std::is_same_v<T, bool>) {
    value = take<std::uint8_t>(bytes) != 0;
  } else if constexpr (std::is_arithmetic_v<T>) {
    take_bytes(bytes, sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
  } else if constexpr (std::is_enum_v<T>) {
    static const std::size_t count = names_in<T>().size();
    const auto index = take<std::uint8_t>(bytes);
    require(index < count);
    value = static_cast<T>(index);
  } else if constexpr (IsOptional<T>) {
    if (take<bool>(bytes)) value = take<typename T::value_type>(bytes);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = take_bytes(bytes, take<std::size_t>(bytes));
  } else if constexpr (IsList<T>) {
    for (auto left = take<std::size_t>(bytes); left > 0; --left)
      value.push_back(take<typename T::value_type>(bytes));
  } else if constexpr (IsMap<T>) {
    for (auto left = take<std::size_t>(bytes); left > 0; --left) {
      const auto key = take<std::string>(bytes);
      require(value.emplace(key, take<typename T::mapped_type>(bytes)).second);
    }
  } else {
    each_field(value, [&]<class Field>(const char* /*name*/, Field& field) { field = take<Field>(bytes); });
  }
  return value;
}

}  // namespace

std::string encode_outcome(const Outcome& outcome) {
  std::string bytes;
  put(bytes, outcome);
  return bytes;
}

Outcome decode_outcome(std::string_view bytes) {
  auto outcome = take<Outcome>(bytes);
  require(bytes.empty());
  return outcome;
}

}  // namespace seqparity
