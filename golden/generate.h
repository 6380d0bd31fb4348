#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/view.h"

namespace seqparity::golden {

/// The name of a case whose truth 100 digits do not confirm, whose gradients central differences do not
/// confirm, or which is too ill conditioned for bounds that tell anything.
struct Unconfirmed {
  std::string name;
};

/// Gives the catalog to write_folder(), and returns the number of cases. Throws Unconfirmed.
Index generate(const std::filesystem::path& folder);

/// Writes files, given by name, and their manifest. Nothing changes unless all could be written. Files that
/// only the old manifest lists are removed, unless they have been edited. The manifest is replaced last, so a
/// call that follows a killed one finishes its work.
void write_folder(const std::filesystem::path& folder, const std::map<std::string, std::string>& contents);

}  // namespace seqparity::golden
