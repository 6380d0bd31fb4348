#include "reports/escape.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace seqparity {
namespace {

/// The length of the printable UTF-8 character that `raw` starts with, or 0.
std::size_t printable_length(std::string_view raw) {
  const auto lead = static_cast<unsigned char>(raw[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf8 || lead < 0xc0 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (length == 0 || length > raw.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : raw.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0xa0, 0x800, 0x10000};
  const bool forbidden =
      (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < kLeast.at(length) || forbidden ? 0 : length;
}

bool is_word_character(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z'); }

}  // namespace

std::string printable(std::string_view raw) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  while (!raw.empty()) {
    const std::size_t length = printable_length(raw);
    const auto byte = static_cast<unsigned char>(raw[0]);
    result += raw.substr(0, length);
    if (length == 0) result += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    raw.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string xml_text(std::string_view raw) {
  std::string result;
  for (const char c : printable(raw)) {
    contains(std::string_view("<>&\"'"), c) ? append(result, text("&#", static_cast<int>(c), ";"))
                                            : result.push_back(c);
  }
  return result;
}

std::string markdown_text(std::string_view raw) {
  const std::string plain = printable(raw);
  std::string result;
  for (std::size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    const bool inside_word = i > 0 && is_word_character(plain[i - 1]) && is_word_character(plain[i + 1]);
    if (contains(std::string_view("<>&"), c)) {
      result += xml_text({&c, 1});
      continue;
    }
    if (contains(std::string_view("\\`*[]|~#$!@"), c) || (c == '_' && !inside_word)) result += '\\';
    result += c;
  }
  return result;
}

std::string element(std::string_view name, const XmlAttributes& attributes, std::string_view markup) {
  std::string result = text("<", name);
  for (const auto& [key, value] : attributes) result += text(" ", key, "=\"", xml_text(value), "\"");
  return text(result, ">", markup, "</", name, ">");
}

}  // namespace seqparity
