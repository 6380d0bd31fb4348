#include "formats/file_io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <deque>
#include <optional>
#include <system_error>

#include "core/naming.h"

namespace seqparity {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;
/// Between them stand the writer's process id and a serial number.
constexpr std::string_view kTemporaryStart = ".seqparity-";
constexpr std::string_view kTemporaryEnd = ".tmp";

[[noreturn]] void fail(std::string_view action, int code = errno) {
  throw Error(text("cannot ", action, ": ", std::generic_category().message(code)));
}

class Descriptor {
 public:
  Descriptor(int number, std::string_view action) : number_(number) {
    if (number < 0) fail(action);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail("write it");
      if (written > 0) bytes.remove_prefix(written);
    }
  }

 private:
  int number_;
};

/// The descriptor of this process that a path such as /dev/fd/1 stands for.
std::optional<int> own_descriptor(const fs::path& path) {
  std::error_code ignored;
  const std::string name = path.filename();
  int number = 0;
  if (std::from_chars(name.data(), name.data() + name.size(), number).ec != std::errc()) return std::nullopt;
  return fs::equivalent(path.parent_path(), "/dev/fd", ignored) ? std::optional(number) : std::nullopt;
}

/// Unlike fs::canonical(), this follows a link whose target does not exist yet, and stops at /dev/fd.
fs::path follow_links(fs::path path) {
  for (int hops = 0; hops < kMostLinks; ++hops) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link || own_descriptor(path)) return path;
    path = path.parent_path() / target;
  }
  fail("write it", ELOOP);
}

/// A file that changes only on commit(). The bytes must outlive it.
class PendingFile {
 public:
  PendingFile() = default;
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (!is_stream() && !renamed_) ::unlink(temporary_.c_str());
  }

  void prepare(const fs::path& path, std::string_view bytes) {
    target_ = follow_links(path);
    bytes_ = bytes;
    struct stat old{};
    const bool exists = ::stat(target_.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) fail("write it");
    if (!target_.has_filename() || (exists && S_ISDIR(old.st_mode))) fail("write it", EISDIR);
    if (own_descriptor(target_) || (exists && !S_ISREG(old.st_mode))) return;
    if (exists && ::access(target_.c_str(), W_OK) != 0) fail("write it");

    std::error_code error;
    if (target_.has_parent_path()) fs::create_directories(target_.parent_path(), error);
    if (error) fail("make its folder", error.value());
    const Descriptor file(create_temporary(), "write it");
    // Some file systems have no permissions to keep, so a failure here is no reason to stop.
    if (exists) ::fchmod(file.number(), old.st_mode & 0777);
    file.write(bytes);
    if (::fsync(file.number()) != 0 && errno != EINVAL) fail("write it");
  }

  bool is_stream() const { return temporary_.empty(); }

  void commit() {
    if (is_stream()) {
      std::fflush(nullptr);
      // Opening /dev/stdout afresh would lose its position if it is redirected to a file.
      const std::optional<int> own = own_descriptor(target_);
      const Descriptor stream(own ? ::dup(*own) : ::open(target_.c_str(), O_WRONLY | O_CLOEXEC), "write it");
      stream.write(bytes_);
    } else {
      renamed_ = ::rename(temporary_.c_str(), target_.c_str()) == 0;
      if (!renamed_) fail("replace it");
    }
  }

 private:
  int create_temporary() {
    static std::atomic<unsigned> serial = 0;
    while (true) {
      fs::path name = target_.parent_path() / text(kTemporaryStart, ::getpid(), "-", serial++, kTemporaryEnd);
      const int number = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (number >= 0) temporary_ = std::move(name);
      if (number >= 0 || errno != EEXIST) return number;
    }
  }

  fs::path target_;
  fs::path temporary_;
  std::string_view bytes_;
  bool renamed_ = false;
};

bool is_abandoned(const std::string& name) {
  if (!name.starts_with(kTemporaryStart) || !name.ends_with(kTemporaryEnd)) return false;
  pid_t writer = 0;
  std::from_chars(name.data() + kTemporaryStart.size(), name.data() + name.size(), writer);
  return writer > 0 && ::kill(writer, 0) != 0 && errno == ESRCH;
}

}  // namespace

std::string read_file(const fs::path& path, Index limit) {
  return read_file(path, [&](std::string_view /*start*/, Index size) {
    if (size <= limit) return;
    throw Error(text("the file has ", size, " bytes, but the limit is ", describe_bytes(limit)));
  });
}

std::string read_file(const fs::path& path, const std::function<void(std::string_view, Index)>& admit) {
  return naming(path.string(), [&] {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "read it");
    struct stat status{};
    if (::fstat(file.number(), &status) != 0) fail("read it");
    std::string bytes;
    std::vector<char> chunk(1 << 16);
    while (true) {
      const ssize_t count = ::read(file.number(), chunk.data(), chunk.size());
      if (count == 0) return bytes;
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail("read it");
      bytes.append(chunk.data(), count);
      admit(bytes, std::max<Index>(status.st_size, std::ssize(bytes)));
      bytes.reserve(status.st_size);
    }
  });
}

void write_file(const fs::path& path, std::string_view bytes) {
  naming(path.string(), [&] {
    PendingFile file;
    file.prepare(path, bytes);
    file.commit();
  });
}

void require_writable(const fs::path& path) {
  naming(path.string(), [&] { PendingFile().prepare(path, ""); });
}

void write_files(const std::vector<FileToWrite>& files, const std::vector<fs::path>& obsolete) {
  std::deque<PendingFile> pending(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    naming(files[i].path.string(), [&] { pending[i].prepare(files[i].path, files[i].bytes); });
  }
  const auto commit = [&](bool streams) {
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (pending[i].is_stream() == streams) naming(files[i].path.string(), [&] { pending[i].commit(); });
    }
  };
  // Streams go first, since only they can still run out of room.
  commit(true);
  for (const fs::path& path : obsolete) {
    naming(path.string(), [&] {
      if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail("remove it");
    });
  }
  commit(false);
}

void remove_abandoned_files(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    if (is_abandoned(entry->path().filename().string())) ::unlink(entry->path().c_str());
  }
}

}  // namespace seqparity
