#include "core/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

namespace seqparity {
namespace {

constexpr std::size_t kLongestQuote = 80;

/// Letters added, dropped or replaced, and neighbours exchanged.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> table(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(table[0].begin(), table[0].end(), std::size_t{0});
  for (std::size_t i = 1; i <= a.size(); ++i) {
    table[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      table[i][j] = std::min(
          {table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), table[i - 1][j] + 1, table[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        table[i][j] = std::min(table[i][j], table[i - 2][j - 2] + 1);
    }
  }
  return table.back().back();
}

/// One slip of the keys, or two in a long name.
bool is_likely_slip(std::string_view typed, std::string_view known) {
  constexpr std::size_t kLongName = 9;
  return edit_distance(typed, lower_case(known)) <= (typed.size() < kLongName ? 1 : 2);
}

}  // namespace

void append(std::string& to, double number) {
  std::array<char, 32> digits{};
  const auto end = std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 6);
  to.append(digits.data(), end.ptr);
}

std::string lower_case(std::string_view name) {
  std::string result(name);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> parts;
  while (!list.empty()) {
    const std::string_view part = list.substr(0, list.find(separator));
    list.remove_prefix(std::min(part.size() + 1, list.size()));
    const std::size_t first = part.find_first_not_of(' ');
    if (first != std::string_view::npos) {
      parts.emplace_back(part.substr(first, part.find_last_not_of(' ') + 1 - first));
    }
  }
  return parts;
}

std::string in_quotes(std::string_view name) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result = "\"";
  for (const char c : name.substr(0, kLongestQuote)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      result += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      result += c;
    }
  }
  return result + (name.size() > kLongestQuote ? "...\"" : "\"");
}

std::string unknown_name(std::string_view what, std::string_view name,
                         const std::vector<std::string>& known) {
  const std::string start = text("unknown ", what, " ", in_quotes(name));
  if (known.empty()) return start + "; there are none";
  const std::string typed = lower_case(name.substr(0, kLongestQuote));
  const auto nearest = std::min_element(known.begin(), known.end(), [&](const auto& a, const auto& b) {
    return edit_distance(typed, lower_case(a)) < edit_distance(typed, lower_case(b));
  });
  constexpr std::size_t kMostListed = 40;
  const bool list_them = known.size() > 1 && known.size() <= kMostListed;
  if (!is_likely_slip(typed, *nearest))
    return known.size() <= kMostListed ? text(start, ". Known: ", join(known)) : start;
  return text(start, "; did you mean ", in_quotes(*nearest), "?", list_them ? " Known: " + join(known) : "");
}

}  // namespace seqparity
