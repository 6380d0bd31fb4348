#pragma once

#include <set>

#include "formats/translator.h"
#include "harness/adapters/kernel_adapter.h"

namespace seqparity {

/// A Declaration, checked and understood.
struct Declared {
  Support support;
  std::vector<Form> forms;       ///< The tensors that the kernel knows.
  std::set<std::string> always;  ///< Those of them that are never left out.
};

/// Throws Error if the declaration is wrong.
Declared parse_declaration(const Declaration& declaration, const DataFormat& data_format);

}  // namespace seqparity
