#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "oracle/ball.h"

namespace seqparity::oracle {

inline constexpr int kDraws = 8;
inline constexpr int kLanes = 1 + kDraws;

/// An exact value in lane 0, and in each other lane one draw of its error, to first order. In an adjoint
/// pass, each lane belongs to one probe.
using Lanes = std::array<double, kLanes>;

/// The square of the spread.
inline double variance(const Lanes& value) {
  double squares = 0;
  for (int lane = 1; lane < kLanes; ++lane) squares += value[lane] * value[lane];
  return squares / kDraws;
}

inline double spread(const Lanes& value) { return std::sqrt(variance(value)); }

/// Second-order terms are taken at this many spreads.
inline constexpr double kSpreadsOfCurvature = 2;

inline void add_scaled(Lanes& to, double factor, const Lanes& term) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] += factor * term[lane];
}

/// What one operation may add to a value.
struct Radius {
  double worst = 0;
  double likely = 0;  ///< Somewhat more than the rms of a correct kernel's roundings.
};

/// For each probe, how far the roundings can move it.
struct Allowance {
  Lanes worst{};           ///< With every rounding at the end of its range that moves it most.
  Lanes variance{};        ///< With independent roundings of the likely size.
  Lanes up{}, outwards{};  ///< With all errors that may lean one way doing so.

  /// What the draws estimate, of which one leans each way.
  double spread(int lane) const {
    return std::sqrt(variance.at(lane) +
                     (up.at(lane) * up.at(lane) + outwards.at(lane) * outwards.at(lane)) / kDraws);
  }

  /// Of other roundings, which the same probes feel.
  void operator+=(const Allowance& other) {
    for (const auto part : {&Allowance::worst, &Allowance::variance, &Allowance::up, &Allowance::outwards})
      add_scaled(this->*part, 1, other.*part);
  }

  void add_bias(const Lanes& adjoint, double amount, double value) {
    add_scaled(up, amount, adjoint);
    add_scaled(outwards, std::copysign(amount, value), adjoint);
  }

  void add(const Lanes& adjoint, const Radius& radius) {
    for (int lane = 0; lane < kLanes; ++lane) {
      // A radius that has exploded matters only where it is felt.
      if (adjoint[lane] == 0) continue;
      worst[lane] += std::abs(adjoint[lane]) * radius.worst;
      variance[lane] += adjoint[lane] * radius.likely * adjoint[lane] * radius.likely;
    }
  }
};

// Signs are hashes, so that a step can be computed again with the same ones.

inline unsigned signs_for(std::uint64_t key) {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return ((key ^ (key >> 29)) * 0xbf58476d1ce4e5b9) >> 56;
}

inline void add_with_signs(Lanes& to, double amount, unsigned signs) {
  static constexpr auto kSigns = [] {
    std::array<std::array<double, kDraws>, 1 << kDraws> table{};
    for (unsigned bits = 0; bits < table.size(); ++bits) {
      for (int draw = 0; draw < kDraws; ++draw) table[bits][draw] = (bits >> draw & 1) != 0 ? 1 : -1;
    }
    return table;
  }();
  for (int draw = 0; draw < kDraws; ++draw) to[1 + draw] += amount * kSigns[signs][draw];
}

/// Half of the draws take the signs that `repeating` gives, and the others those of `place`.
inline void add_noise(Lanes& to, double amount, std::uint64_t place, std::uint64_t repeating) {
  add_with_signs(to, amount, (signs_for(place) & 0x0f) | (signs_for(repeating) & 0xf0));
}

/// Nearly equal values round alike, as they do at every step of a constant input.
inline void add_rounding(Lanes& to, double amount, std::uint64_t place, std::uint64_t site) {
  constexpr int kDroppedBits = 38;
  add_noise(to, amount, place, site + (std::bit_cast<std::uint64_t>(to[0]) >> kDroppedBits));
}

/// An error that may lean one way in all elements: up, or away from zero; alike at all sites, or not.
inline void add_bias(Lanes& to, double amount, std::uint64_t site) {
  const unsigned signs = signs_for(site);
  const double outwards = std::copysign(amount, to[0]);
  to[5] += (signs & 1) != 0 ? amount : -amount;
  to[6] += (signs & 2) != 0 ? outwards : -outwards;
  to[7] += amount;
  to[8] += outwards;
}

}  // namespace seqparity::oracle
