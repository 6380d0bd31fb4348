#pragma once

#include "cases/case.h"

namespace seqparity::fuzz {

/// Some consecutive layers of a network, in both of its directions or in one.
struct Substack {
  int first = 0;
  int depth = 1;
  int side = -1;  ///< -1 for all that the network has.
};

/// The case of just those parts, which may be a single layer. If the first layer is not among them, the input
/// is drawn anew.
Case restacked(const Case& network, const Substack& kept);

}  // namespace seqparity::fuzz
