#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "layers/all.h"
#include "tests/formats/samples.h"

namespace seqparity {
namespace {

Index entries_in(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

/// While it lives, writing past 100 bytes of a file fails, as on a full disk.
class NearlyFullDisk {
 public:
  NearlyFullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit small = {100, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &small);
  }
  NearlyFullDisk(const NearlyFullDisk&) = delete;
  NearlyFullDisk& operator=(const NearlyFullDisk&) = delete;
  ~NearlyFullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int);
};

TEST(WriteFile, MakesFoldersAndKeepsPermissions) {
  const Scratch scratch;
  const fs::path path = scratch / ("a/b/" + std::string(255, 'n'));
  write_file(path, "a first and longer text");
  fs::permissions(path, fs::perms::owner_all);
  write_file(path, "second");
  EXPECT_EQ(read_file(path), "second");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  EXPECT_EQ(entries_in(path.parent_path()), 1);
}

TEST(WriteFile, AFullDiskReplacesNothingAndLeavesNothing) {
  const Scratch scratch;
  write_files({{scratch / "a", "old a"}, {scratch / "b", "old b"}});
  const std::string large(1000, 'x');
  const auto on_full_disk = [](const auto& work) {
    return error_of([&] {
      const NearlyFullDisk disk;
      work();
    });
  };
  EXPECT_THAT(on_full_disk([&] { write_file(scratch / "a", large); }), HasSubstr("/a: cannot write it"));
  EXPECT_THAT(on_full_disk([&] { write_files({{scratch / "a", "new"}, {scratch / "b", large}}); }),
              HasSubstr("/b: cannot write it"));
  EXPECT_THAT(error_of([&] { write_files({{scratch / "a", "new"}, {scratch.path(), "x"}}); }),
              HasSubstr("Is a directory"));
  EXPECT_THAT(error_of([&] { write_file(scratch / "a/below", "x"); }), HasSubstr("Not a directory"));
  EXPECT_EQ(read_file(scratch / "a") + read_file(scratch / "b"), "old aold b");
  EXPECT_EQ(entries_in(scratch.path()), 2);
}

TEST(WriteFile, GoesThroughLinks) {
  const Scratch scratch;
  fs::create_symlink("not/yet", scratch / "link");
  for (const char* contents : {"first", "second"}) {
    write_file(scratch / "link", contents);
    EXPECT_TRUE(fs::is_symlink(scratch / "link"));
    EXPECT_EQ(read_file(scratch / "not/yet"), contents);
  }
  fs::create_symlink("loop", scratch / "loop");
  EXPECT_THAT(error_of([&] { write_file(scratch / "loop", "x"); }), HasSubstr("symbolic links"));
}

// As /dev/stdout is, when the shell redirects it to a file.
TEST(WriteFile, ContinuesAnOpenDescriptor) {
  const Scratch scratch;
  const int log = ::open((scratch / "log").c_str(), O_WRONLY | O_CREAT, 0600);
  fs::create_symlink(text("/dev/fd/", log), scratch / "stdout");
  ASSERT_EQ(::write(log, "1", 1), 1);
  write_file(scratch / "stdout", "2");
  ASSERT_EQ(::write(log, "3", 1), 1);
  ::close(log);
  EXPECT_EQ(read_file(scratch / "log"), "123");
}

TEST(ReadFile, ACaseComesThroughAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Case subject = sample_case(lstm_layer(), DType::float32);
  write_case(text("/dev/fd/", ends[1]), subject);
  ::close(ends[1]);
  EXPECT_TRUE(read_case(text("/dev/fd/", ends[0])) == subject);
  ::close(ends[0]);
}

TEST(ReadFile, SaysWhyItCannot) {
  const Scratch scratch;
  EXPECT_THAT(error_of([&] { read_file(scratch / "no\nsuch"); }),
              HasSubstr("no?such: cannot read it: No such file"));
  EXPECT_THAT(error_of([&] { read_file(scratch.path()); }), HasSubstr("Is a directory"));
  write_file(scratch / "five", "12345");
  EXPECT_EQ(read_file(scratch / "five", 5), "12345");
  EXPECT_THAT(error_of([&] { read_file(scratch / "five", 4); }),
              HasSubstr("has 5 bytes, but the limit is 4 bytes"));
  EXPECT_THAT(error_of([&] { read_file("/dev/zero", 1'000'000); }), HasSubstr("the limit is 1 MB"));
}

}  // namespace
}  // namespace seqparity
