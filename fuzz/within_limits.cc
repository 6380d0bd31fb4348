#include "fuzz/within_limits.h"

#include <algorithm>
#include <numeric>

#include "core/text.h"

namespace seqparity::fuzz {

bool takes_class(const Limits& limits, const std::string& family, const std::string& member) {
  if (contains(limits.absent, family)) return member == "absent";
  if (contains(limits.required, family)) return member != "absent";
  if (family == "upstream") return !contains(limits.absent, member);
  if (family == "accumulate") return limits.accumulate || member == "false";
  if (family == "placement") return limits.misaligned || member == "aligned";
  if (family == "input_weight") return limits.input_widths.empty() || member == "random";
  if (member == "sequence_softmax" && !limits.takes_width(1)) return false;
  return limits.takes(family, member);
}

Index fitted_width(const Limits& limits, Index width, Source& source) {
  if (limits.takes_width(width)) return width;
  if (!limits.widths.empty()) return source.pick(limits.widths);
  // Most drawn widths are small, and would all round up to a single tile.
  const Index step = limits.width_multiple;
  const Index fitted = width <= 3 ? width * step : (width + step - 1) / step * step;
  return limits.takes_width(fitted) ? fitted : step * source.between(1, limits.max_width / step);
}

Lengths fitted_lengths(const Limits& limits, Lengths lengths, Source& source) {
  if (limits.max_sequences > 0 && std::ssize(lengths) > limits.max_sequences) {
    // The longest is what most classes are about.
    std::iter_swap(lengths.begin() + source.below(limits.max_sequences),
                   std::max_element(lengths.begin(), lengths.end()));
    lengths.resize(limits.max_sequences);
  }
  if (!limits.empty_sequences && lengths.empty()) lengths = {0};
  for (Index& length : lengths) {
    if (!limits.empty_sequences && length == 0) length = source.between(1, 3);
    if (limits.max_steps > 0) length = std::min(length, limits.max_steps);
  }
  if (!limits.unequal_lengths && !lengths.empty())
    lengths.assign(lengths.size(), Index{*std::max_element(lengths.begin(), lengths.end())});
  if (!limits.unsorted_lengths) std::sort(lengths.rbegin(), lengths.rend());
  return lengths;
}

Lengths affordable_lengths(Lengths lengths, Index width) {
  constexpr Index kFewestRows = 32;
  constexpr Index kMostProducts = 6'000'000;
  constexpr Index kMostElements = 150'000;
  const Index most = std::max(kFewestRows, std::min(kMostProducts / width, kMostElements) / width);
  Index rows = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  for (; rows > most && lengths.size() > 4; lengths.pop_back()) rows -= lengths.back();
  if (rows <= most) return lengths;
  for (Index& length : lengths) length = (length * most + rows - 1) / rows;
  return lengths;
}

Index declared_chunk(const Support& support) {
  constexpr std::string_view kOption = ":chunk=";
  const std::size_t at = support.contract.find(kOption);
  return at == std::string::npos ? 0 : std::stoll(support.contract.substr(at + kOption.size()));
}

double judging_work(const Attributes& attributes, const Sizes& sizes, const Lengths& lengths, Index chunk) {
  const Index keys = sizes['K'], values = sizes['V'];
  // A chunk has a decay and a score for each pair of steps, and goes through its state only once.
  const Index of_a_pair = (attributes.decay_per_key ? 4 * keys : 0) + 4 + (keys + values) / 8;
  Index work = 0;
  for (const Index length : lengths) {
    const Index steps = std::min(length, chunk);
    work += (length + steps / 2) *
                (keys * values / (chunk > 0 ? 3 : 1) + 4 * (keys + values) + steps * of_a_pair) +
            keys * values + 200;
  }
  return static_cast<double>(work) * attributes.key_heads * attributes.values_per_key *
         attributes.queries_per_key;
}

}  // namespace seqparity::fuzz
