#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/memory.h"

// Whole files in and out. Every function throws Error, with the file's name first.

namespace seqparity {

/// Refuses a file of more than `limit` bytes. Pipes work too.
std::string read_file(const std::filesystem::path& path, Index limit = default_memory_limit());
/// `admit` gets the first bytes and the size before the rest is read, and throws Error to refuse the file. It
/// is asked again as a pipe goes on.
std::string read_file(const std::filesystem::path& path,
                      const std::function<void(std::string_view start, Index size)>& admit);

/// Writes under a temporary name and renames, so that a failure leaves the old file whole. Makes missing
/// folders, writes through symbolic links, and writes straight into pipes, devices and /dev/stdout.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Throws now what write_file() would throw about the path, so that no long run is wasted. Makes missing
/// folders too.
void require_writable(const std::filesystem::path& path);

struct FileToWrite {
  std::filesystem::path path;
  std::string bytes;
};
/// As write_file(), but changes nothing until all have been written. Then it removes the `obsolete` files,
/// and replaces the others in order.
void write_files(const std::vector<FileToWrite>& files,
                 const std::vector<std::filesystem::path>& obsolete = {});

/// Removes the temporary files that killed processes have left in a folder, as far as it can.
void remove_abandoned_files(const std::filesystem::path& folder);

}  // namespace seqparity
