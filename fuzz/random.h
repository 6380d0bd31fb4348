#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "core/view.h"

// The same seed must give the same cases on every platform. So there is no std::*_distribution here, no libm
// beyond the correctly rounded sqrt, and never two draws in one expression.

namespace seqparity::fuzz {

/// Where generators get their decisions. Smaller integers give simpler cases, so a source may shrink them.
class Source {
 public:
  virtual ~Source() = default;

  /// From 0 to count - 1.
  virtual Index below(Index count) = 0;

  /// Both ends included.
  Index between(Index low, Index high) { return low + below(high - low + 1); }
  bool one_in(Index count) { return below(count) == count - 1; }

  template <class T>
  const T& pick(const std::vector<T>& from) {
    return from[below(std::ssize(from))];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (Index i = 0; i + 1 < std::ssize(items); ++i)
      std::swap(items[i], items[between(i, std::ssize(items) - 1)]);
  }
};

/// SplitMix64 (Steele, Lea and Flood, 2014).
class Random final : public Source {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  Index below(Index count) override { return static_cast<Index>(bits() % static_cast<std::uint64_t>(count)); }

  /// In [low, high), with a full mantissa.
  double uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
  }
  double sign() { return one_in(2) ? -1 : 1; }

 private:
  std::uint64_t state_;
};

/// The seed of one member of a family of independent streams.
inline std::uint64_t derived_seed(std::uint64_t seed, std::uint64_t member) {
  return Random(Random(seed).bits() ^ member).bits();
}

inline std::uint64_t derived_seed(std::uint64_t seed, std::string_view member) {
  for (const char letter : member) seed = derived_seed(seed, static_cast<unsigned char>(letter));
  return seed;
}

}  // namespace seqparity::fuzz
