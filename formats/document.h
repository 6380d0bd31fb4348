#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cases/tensor.h"

namespace seqparity {

inline constexpr std::string_view kFormat = "seqparity/1";

using Metadata = std::map<std::string, std::string, std::less<>>;

/// What a file holds, before it is understood as a case or a result. Names are in lower case.
struct Document {
  Metadata metadata;
  Tensors tensors;  ///< Integers of any width are int64.
  /// The numbers were decimal text. They are float64 here, and their real type is not known.
  bool decimal = false;
  /// Why each entry that could not become metadata did not. A case may have none; a result may.
  std::vector<std::string> unread;

  /// Throws Error if the name is there already, in any letter case.
  void add_tensor(std::string_view name, Tensor tensor);
  void add_metadata(std::string_view key, std::string value);
};

/// A document to write, which borrows its tensors.
struct DocumentView {
  Metadata metadata;
  std::map<std::string, const Tensor*> tensors;

  void add(std::string_view prefix, const Tensors& more);
};

/// Safetensors or JSON, told apart by content.
Document parse_document(std::string_view bytes, Index memory_limit);
/// The bytes for parse_document(). A file past a limit is refused before it is read.
std::string read_document_bytes(const std::filesystem::path& path, Index memory_limit);

}  // namespace seqparity
