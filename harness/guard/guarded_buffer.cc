#include "harness/guard/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "fuzz/random.h"

namespace seqparity {
namespace {

/// The live buffers. One that finds no free slot still works, but a fault in it goes unnamed.
std::array<std::atomic<const GuardedBuffer*>, 128> live_buffers;

void replace_live(const GuardedBuffer* old_value, const GuardedBuffer* new_value) {
  for (auto& slot : live_buffers) {
    const GuardedBuffer* expected = old_value;
    if (slot.load() == old_value && slot.compare_exchange_strong(expected, new_value)) return;
  }
}

Index page_size() {
  static const Index size = sysconf(_SC_PAGESIZE);
  return size;
}

/// Wide guards also catch an access that is off by a whole row.
Index guard_size() { return 16 * page_size(); }

/// Most tensors fit in one page, and mapping that anew for each would take a tenth of the gate's time.
class SpareMappings {
 public:
  /// `usable` bytes between two guards, or nothing if there is no room. More than a page comes as zeros.
  std::span<std::byte> take(Index usable) {
    const auto size = static_cast<std::size_t>(usable + 2 * guard_size());
    if (usable == page_size()) {
      const std::lock_guard lock(mutex_);
      if (count_ > 0) return {starts_.at(--count_), size};
    }
    void* mapped = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return {};
    auto* start = static_cast<std::byte*>(mapped);
    if (mprotect(start + guard_size(), usable, PROT_READ | PROT_WRITE) == 0) return {start, size};
    munmap(start, size);
    return {};
  }

  void give_back(std::span<std::byte> mapping) {
    const std::lock_guard lock(mutex_);
    if (std::ssize(mapping) == page_size() + 2 * guard_size() && count_ < starts_.size()) {
      starts_.at(count_++) = mapping.data();
    } else {
      munmap(mapping.data(), mapping.size());
    }
  }

 private:
  std::mutex mutex_;
  std::array<std::byte*, 128> starts_{};
  std::size_t count_ = 0;
};

SpareMappings spare_mappings;

}  // namespace

Placement placement_of(const Case& subject, std::string_view tensor) {
  if (subject.placement != Placement::mixed) return subject.placement;
  return fuzz::Random(fuzz::derived_seed(subject.seed, tensor))
      .pick<Placement>({Placement::aligned, Placement::misaligned, Placement::page_end});
}

void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern) {
  std::fill_n(reinterpret_cast<std::uint16_t*>(bytes.data()), bytes.size() / 2, pattern);
}

bool holds_pattern(std::span<const std::byte> bytes, std::uint16_t pattern) {
  return bytes.empty() || (std::memcmp(bytes.data(), &pattern, 2) == 0 &&
                           std::memcmp(bytes.data(), bytes.data() + 2, bytes.size() - 2) == 0);
}

GuardedBuffer::GuardedBuffer(std::string name, Index bytes, Index element_size, Placement placement)
    : name_(std::move(name)) {
  const Index lead = placement == Placement::misaligned ? element_size : 0;
  const Index usable = (lead + bytes + page_size() - 1) / page_size() * page_size();
  mapping_ = spare_mappings.take(usable);
  if (mapping_.empty()) throw Error(text("out of memory: cannot map ", bytes, " bytes for ", name_));
  pages_ = mapping_.subspan(guard_size(), usable);
  bytes_ = pages_.subspan(placement == Placement::page_end ? usable - bytes : lead, bytes);
  fill_pattern({pages_.begin(), bytes_.begin()}, kCanary);
  fill_pattern({bytes_.end(), pages_.end()}, kCanary);
  replace_live(nullptr, this);
}

GuardedBuffer::~GuardedBuffer() {
  replace_live(this, nullptr);
  spare_mappings.give_back(mapping_);
}

const char* GuardedBuffer::damaged_side() const {
  if (!holds_pattern({pages_.begin(), bytes_.begin()}, kCanary)) return kBefore;
  return holds_pattern({bytes_.end(), pages_.end()}, kCanary) ? nullptr : kPast;
}

GuardedBuffer::Fault GuardedBuffer::fault_at(const void* address) {
  const auto number = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  for (const auto& slot : live_buffers) {
    const GuardedBuffer* buffer = slot.load();
    if (buffer != nullptr && number(address) - number(buffer->mapping_.data()) < buffer->mapping_.size()) {
      return {buffer->name_.c_str(), number(address) < number(buffer->bytes_.data()) ? kBefore : kPast};
    }
  }
  return {};
}

}  // namespace seqparity
