#pragma once

#include <filesystem>
#include <string>

#include "cases/backend.h"

// Kernels in shared libraries, behind the interface of seqparity/plugin.h.

namespace seqparity {

/// Whether a backend's name is the path of a library: it ends in .so, with or without a version, or starts
/// with /, ./ or ../.
bool is_plugin_path(const std::string& name);

/// Loads the library into this process, which must be a worker, for good. Throws Error, starting with the
/// path.
Backend load_plugin(const std::string& path);

/// The same declarations, but nothing of the library runs here: `program` loads it in a process of its own.
/// The backend's kernels cannot be called. Throws Error, also if loading crashes or takes over `timeout`
/// seconds. If interrupt_flag() cuts loading short, the backend is unavailable.
Backend describe_plugin(const std::string& path, const std::filesystem::path& program, double timeout);

/// The main function of `seqparity describe-plugin`, which describe_plugin() starts.
int serve_description(const std::string& path);

}  // namespace seqparity
