#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "golden/generate.h"
#include "golden/manifest.h"
#include "golden/verify.h"
#include "tests/formats/samples.h"

// The linker sends the calls that change a folder through here, so that a test can stop the writer at each
// of them in turn.

namespace {

int calls_before_kill = -1;
int calls_before_full_disk = -1;

/// True once, when the count runs out. A negative count never does.
bool is_due(int& calls) {
  if (calls < 0) return false;
  return calls-- == 0;
}

void perhaps_die() {
  if (is_due(calls_before_kill)) std::raise(SIGKILL);
}

bool disk_is_full() {
  if (!is_due(calls_before_full_disk)) return false;
  errno = ENOSPC;
  return true;
}

}  // namespace

extern "C" {
decltype(write) __real_write;
decltype(fsync) __real_fsync;
decltype(rename) __real_rename;
decltype(unlink) __real_unlink;

ssize_t __wrap_write(int file, const void* bytes, size_t count) {
  perhaps_die();
  return disk_is_full() ? -1 : __real_write(file, bytes, count);
}
int __wrap_fsync(int file) {
  perhaps_die();
  return disk_is_full() ? -1 : __real_fsync(file);
}
int __wrap_rename(const char* from, const char* to) {
  perhaps_die();
  return __real_rename(from, to);
}
int __wrap_unlink(const char* path) {
  perhaps_die();
  return __real_unlink(path);
}
}

namespace seqparity {
namespace {

using Contents = std::map<std::string, std::string>;

Contents contents_of(const fs::path& folder) {
  Contents contents;
  for (const fs::path& path : fs::directory_iterator(folder)) contents[path.filename()] = read_file(path);
  return contents;
}

/// Two releases of the golden files: two files change, one goes and one comes.
class Interruption : public ::testing::Test {
 protected:
  static std::string golden_of(std::string_view layer) {
    return read_file(frozen(text("golden/", layer, "-float32-width_1.safetensors")));
  }

  /// All that is in a folder that holds just these files.
  static Contents written(const Contents& files) {
    const Scratch folder;
    golden::write_folder(folder.path(), files);
    return contents_of(folder.path());
  }

  /// False if the writer finished before that call.
  bool killed_at(int call, const fs::path& folder) const {
    const pid_t child = ::fork();
    if (child == 0) {
      calls_before_kill = call;
      ::_exit(error_of([&] { golden::write_folder(folder, newer); }) == "no error" ? 0 : 1);
    }
    int status = 0;
    EXPECT_EQ(::waitpid(child, &status, 0), child);
    EXPECT_THAT(status, ::testing::AnyOf(0, SIGKILL));
    return status == SIGKILL;
  }

  const Contents older = {{"a.safetensors", golden_of("gru")},
                          {"b.safetensors", golden_of("lstm")},
                          {"goes.safetensors", golden_of("lstm_step")}};
  const Contents newer = {{"a.safetensors", golden_of("outer_product")},
                          {"b.safetensors", golden_of("seq_concat")},
                          {"comes.safetensors", golden_of("gated_recurrent")}};
  const Contents before = written(older);
  const Contents after = written(newer);
};

TEST_F(Interruption, AKillAtAnyCallLeavesWholeFilesAndTheNextRunFinishes) {
  const auto holds = [](const Contents& contents, const Contents::value_type& file) {
    return contains(contents, file);
  };
  int untouched = 0;
  int mixed = 0;
  for (int call = 0;; ++call) {
    SCOPED_TRACE(call);
    const Scratch folder;
    golden::write_folder(folder.path(), older);
    if (!killed_at(call, folder.path())) break;

    Contents left = contents_of(folder.path());
    EXPECT_GT(std::erase_if(left, [](const auto& file) { return file.first.starts_with('.'); }), 0U);
    for (const auto& file : left) EXPECT_TRUE(holds(before, file) || holds(after, file)) << file.first;
    for (const auto& [name, bytes] : before)
      EXPECT_TRUE(left.contains(name) || !after.contains(name)) << name;
    // A mixture must not pass for either release, and the temporary files must not fail the old one.
    EXPECT_EQ(golden::read_folder(folder.path()).problems.empty(), left == before);
    ++(left == before ? untouched : mixed);

    golden::write_folder(folder.path(), newer);
    EXPECT_TRUE(contents_of(folder.path()) == after);
  }
  EXPECT_EQ(untouched, 9);  // Before the write and the fsync of each of four files, and the removal.
  EXPECT_EQ(mixed, 4);      // Before each rename.
}

TEST_F(Interruption, AFullDiskAtAnyCallChangesNothing) {
  const Scratch folder;
  golden::write_folder(folder.path(), older);
  for (int call = 0; call < 8; ++call) {
    calls_before_full_disk = call;
    const std::string error = error_of([&] { golden::write_folder(folder.path(), newer); });
    calls_before_full_disk = -1;
    EXPECT_THAT(error, HasSubstr("cannot write it: No space left on device")) << call;
    EXPECT_TRUE(contents_of(folder.path()) == before) << call;
  }
}

TEST_F(Interruption, WhatIsNotOursToRemoveStays) {
  const Scratch folder;
  golden::write_folder(folder.path(), older);
  Contents kept = {{"goes.safetensors", "edited"},
                   {"mine.safetensors", "never listed"},
                   {text(".seqparity-", ::getpid(), "-x.tmp"), "of a writer that still runs"}};
  for (const auto& [name, bytes] : kept) write_file(folder / name, bytes);
  golden::write_folder(folder.path(), newer);
  kept.insert(after.begin(), after.end());
  EXPECT_TRUE(contents_of(folder.path()) == kept);
}

}  // namespace
}  // namespace seqparity
