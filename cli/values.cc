#include "cli/values.h"

#include <algorithm>

namespace seqparity::cli {

Index byte_count(const std::string& typed) {
  const std::string lowered = lower_case(typed);
  const std::size_t digits = std::min(lowered.find_first_not_of("0123456789."), lowered.size());
  const std::vector<std::string> words = split(lowered.substr(digits), ' ');
  const std::string unit = join(words, "");
  double scale = unit.empty() || unit == "b" ? 1 : 0;
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    decimal *= 1000;
    binary *= 1024;
    if (unit == prefix || unit == prefix + "b") scale = decimal;
    if (unit == prefix + "ib") scale = binary;
  }
  if (scale == 0 || digits == 0)
    throw Error(text("--max-memory needs a size such as 500M or 2GiB, but got ", in_quotes(typed)));
  return static_cast<Index>(
      std::clamp(number_in("--max-memory", lowered.substr(0, digits), 1e-9, 1e18) * scale, 1.0, 1e18));
}

}  // namespace seqparity::cli
