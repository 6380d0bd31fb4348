#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/error.h"
#include "core/view.h"

namespace seqparity {

inline constexpr Index kFuzzMemoryLimit = 100'000'000;

/// libFuzzer takes an abort as a finding.
inline void must_hold(bool holds) {
  if (!holds) std::abort();
}

/// A reader may refuse any input, but only with an Error of one line. `use` gets what it accepts, and may not
/// throw.
template <class Reader, class User>
int fuzz_reader(const std::uint8_t* data, std::size_t size, const Reader& read, const User& use) {
  bool accepted = false;
  try {
    const auto value = read(std::string_view(reinterpret_cast<const char*>(data), size));
    accepted = true;
    use(value);
  } catch (const Error& error) {
    must_hold(!accepted && std::string_view(error.what()).find('\n') == std::string_view::npos);
  }
  return 0;
}

}  // namespace seqparity
