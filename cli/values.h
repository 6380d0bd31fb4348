#pragma once

#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "core/view.h"

// The values of options, from what was typed. Each function throws Error, naming the option.

namespace seqparity::cli {

template <class Number>
Number number_in(const std::string& flag, std::string_view typed, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error != std::errc() || end != typed.data() + typed.size() || !(value >= least && value <= most)) {
    throw Error(text(flag, " needs ", std::integral<Number> ? "a whole number" : "a number", " from ", least,
                     " to ", most, ", but got ", in_quotes(typed)));
  }
  return value;
}

/// For --max-memory: "500M", "1.5GB", "2GiB", or bytes.
Index byte_count(const std::string& typed);

}  // namespace seqparity::cli
