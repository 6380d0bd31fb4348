#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "cases/case.h"

namespace seqparity {

/// Never `mixed`.
Placement placement_of(const Case& subject, std::string_view tensor);

/// Memory for one tensor between two inaccessible pages. The rest of its own pages holds a NaN pattern, so
/// that a stray read spoils the result and a stray write shows. Pages that nobody writes take no memory.
class GuardedBuffer {
 public:
  static constexpr std::uint16_t kCanary = 0xfffd;
  static constexpr const char* kBefore = "before";
  static constexpr const char* kPast = "past the end of";

  /// Throws Error if the memory cannot be had.
  GuardedBuffer(std::string name, Index bytes, Index element_size, Placement placement);
  ~GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  std::span<std::byte> bytes() const { return bytes_; }
  /// kBefore or kPast, if something was written there; otherwise null.
  const char* damaged_side() const;

  struct Fault {
    const char* tensor = nullptr;
    const char* side = nullptr;
  };
  /// The tensor whose guard page holds the address, if any. Safe in a signal handler.
  static Fault fault_at(const void* address);

 private:
  std::string name_;
  std::span<std::byte> mapping_;
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
};

/// Fills with a 16-bit pattern. Those used here read as NaN in every real type.
void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern);
bool holds_pattern(std::span<const std::byte> bytes, std::uint16_t pattern);

}  // namespace seqparity
