#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cases/limits.h"

// The classes of cases that give a layer its meaning. A kernel that has not passed in each was not checked.

namespace seqparity {

struct EssentialClass {
  std::string_view name;
  std::string_view words;  ///< Such as "several sequences".
  std::string_view limit;  ///< The declaration that takes its place; empty if none does.
  bool (*applies)(const Layer&, const Limits&);
  bool (*holds)(const Case&);  ///< Of a case in the first class, which contains all the others.
  bool of_networks = false;
};

const std::vector<EssentialClass>& essential_classes();

/// The names of those that a valid case is in.
std::vector<std::string> essential_classes_of(const Case& subject);

}  // namespace seqparity
