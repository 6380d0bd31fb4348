#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace seqparity::golden {

/// In the format of `sha256sum`, so that `sha256sum -c` checks it too.
/// The cases with extras lie apart, so that they reach only a program that looks for them.
inline constexpr std::string_view kExtraFolder = "extra/";
inline constexpr std::string_view kManifestName = "SHA256SUMS";

/// File name to hash.
using Manifest = std::map<std::string, std::string>;

std::string sha256(std::string_view bytes);
std::string encode_manifest(const Manifest& manifest);
/// Throws Error on a line that is not a hash and a plain file name.
Manifest read_manifest(const std::filesystem::path& folder);

}  // namespace seqparity::golden
