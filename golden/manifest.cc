#include "golden/manifest.h"

#include <openssl/sha.h>

#include <array>

#include "core/error.h"
#include "core/text.h"
#include "formats/file_io.h"

namespace seqparity::golden {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::size_t kHashLength = std::size_t{2} * SHA256_DIGEST_LENGTH;

}  // namespace

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += {kHexDigits[byte / 16], kHexDigits[byte % 16]};
  return hex;
}

std::string encode_manifest(const Manifest& manifest) {
  std::string lines;
  for (const auto& [name, hash] : manifest) lines += text(hash, "  ", name, "\n");
  return lines;
}

Manifest read_manifest(const std::filesystem::path& folder) {
  constexpr Index kLargestManifest = 16'000'000;
  const std::filesystem::path path = folder / kManifestName;
  Manifest manifest;
  for (std::string line : split(read_file(path, kLargestManifest), '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    const std::string name = line.substr(std::min(kHashLength + 2, line.size()));
    if (line.find_first_not_of(kHexDigits) != kHashLength || name.empty() ||
        name.find('/', name.starts_with(kExtraFolder) ? kExtraFolder.size() : 0) != std::string::npos) {
      throw Error(
          text(path.string(), ": expected a SHA-256 hash and a file name, but found ", in_quotes(line)));
    }
    manifest[name] = line.substr(0, kHashLength);
  }
  return manifest;
}

}  // namespace seqparity::golden
