#pragma once

#include <filesystem>
#include <vector>

#include "cases/finding.h"
#include "formats/files.h"
#include "oracle/contract.h"

namespace seqparity::golden {

struct File {
  std::filesystem::path path;
  Golden contents;
};

struct Folder {
  std::vector<File> files;            ///< Those that are intact.
  std::vector<std::string> problems;  ///< One line for each file that is changed, missing or extra.
};

/// Checks a folder against its manifest, and each file's expected values against the bound. Throws Error if
/// it is not a folder of golden files at all, or if judging one needs more than `memory_limit` bytes.
Folder read_folder(const std::filesystem::path& folder, Index memory_limit = default_memory_limit());

/// A result against a golden file's own bounds; under a looser contract, against that contract's.
Judgement compare(const Golden& golden, const Result& result, const Contract& contract);

}  // namespace seqparity::golden
