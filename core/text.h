#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace seqparity {

inline void append(std::string& to, std::string_view part) { to += part; }
/// Six significant digits.
void append(std::string& to, double number);
template <std::integral Integer>
void append(std::string& to, Integer number) {
  to += std::to_string(number);
}

/// The parts, one after another.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  (append(result, parts), ...);
  return result;
}

std::string lower_case(std::string_view name);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// The non-empty parts, without the spaces around them.
std::vector<std::string> split(std::string_view list, char separator);
/// A user's text in quotes, cut short and with control characters escaped, so that an error stays one line.
std::string in_quotes(std::string_view name);

/// `unknown tensor "hiden"; did you mean "hidden"? Known: ...`. It suggests a name only for a likely slip of
/// the keys.
std::string unknown_name(std::string_view what, std::string_view name, const std::vector<std::string>& known);

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  for (const auto& item : range) {
    if (item == value) return true;
  }
  return false;
}

}  // namespace seqparity
