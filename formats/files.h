#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cases/case.h"
#include "formats/file_io.h"

// Cases, results and golden files, as docs/files.md describes them. Whatever is read has been validated.
// Every Error starts with the file's name. A file that would need more than `memory_limit` bytes is refused
// at once.

namespace seqparity {

/// From safetensors or JSON, told apart by content. A golden file reads as its case.
Case read_case(const std::filesystem::path& path, Index memory_limit = default_memory_limit());
/// In the case's data format. JSON if the name ends in .json, otherwise safetensors.
void write_case(const std::filesystem::path& path, const Case& subject);

/// Safetensors bytes, from which decode_case() gives an equal case, but for its data format.
std::string encode_case(const Case& subject);
/// Takes whatever read_case() does. `name` is for errors.
Case decode_case(std::string_view bytes, std::string_view name, Index memory_limit = default_memory_limit());

/// From safetensors, JSON or a folder of NAME.npy. A tensor gets the case's type unless that would lose
/// digits that it has; then it keeps a wider one. A result in another data format can have two readings, as
/// native_results() explains.
std::vector<Result> read_results(const std::filesystem::path& path, const Case& subject,
                                 Index memory_limit = default_memory_limit());
/// The first reading of safetensors or JSON.
Result decode_result(std::string_view bytes, std::string_view name, const Case& subject,
                     Index memory_limit = default_memory_limit());
/// Every reading of tensors that are in memory, under the names of the case's data format.
std::vector<Result> results_from(Tensors theirs, const Case& subject);
/// JSON if the name ends in .json, otherwise safetensors.
void write_result(const std::filesystem::path& path, const Result& result);

struct Golden {
  Case subject;
  Tensors expected;
  Tensors bounds;  ///< For each real tensor of `expected`: the distance allowed to each element.

  bool operator==(const Golden&) const = default;
};

/// Safetensors bytes that depend on nothing but `golden`. Each tensor keeps its own type.
std::string encode_golden(const Golden& golden);
Golden decode_golden(std::string_view bytes, std::string_view name,
                     Index memory_limit = default_memory_limit());
Golden read_golden(const std::filesystem::path& path, Index memory_limit = default_memory_limit());

}  // namespace seqparity
