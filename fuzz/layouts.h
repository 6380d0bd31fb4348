#pragma once

#include <string>
#include <vector>

#include "fuzz/random.h"

namespace seqparity::fuzz {

using Lengths = std::vector<Index>;

/// A kind of ragged batch on which kernels have gone wrong.
struct LayoutClass {
  std::string name;
  Lengths (*draw)(Source&);
  bool (*holds)(const Lengths&);
  bool about_count = false;  ///< It also means something where each row stands alone.
  bool costly = false;       ///< It is drawn only on request.
};

const std::vector<LayoutClass>& layout_classes();

}  // namespace seqparity::fuzz
