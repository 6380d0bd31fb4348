#include "optimized/gpu/staging.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "cases/finding.h"
#include "core/text.h"

namespace seqparity::gpu {
namespace {

constexpr std::byte kNanByte{0xff};

/// That of an allocation.
constexpr std::size_t kAlignment = 256;
/// Tensors share an allocation up to this size, which bounds the memory that the host needs for its image.
constexpr std::size_t kMostSharedBytes = std::size_t{64} << 20;

std::size_t margin_bytes() {
  const char* setting = std::getenv("SEQPARITY_GPU_MARGINS");
  return setting != nullptr && std::string_view(setting) == "0" ? 0 : 256;
}

bool untouched(std::span<const std::byte> margin) {
  return std::all_of(margin.begin(), margin.end(), [](std::byte byte) { return byte == kNanByte; });
}

}  // namespace

StagedCall::StagedCall(Device& device, const Call& call, bool backward)
    : device_(device), call_(call), backward_(backward) {
  lay_out();
  for (Allocation& allocation : allocations_) {
    image_.assign(allocation.size(), kNanByte);
    for (const Copy& copy : allocation.copies) {
      std::copy(copy.host.begin(), copy.host.end(), image_.data() + copy.start + copy.before);
    }
    allocation.device = device.upload(image_);
    for (const Copy& copy : allocation.copies) {
      call_.tensors.at(copy.name).data = allocation.device.get() + copy.start + copy.before;
    }
  }
}

void StagedCall::lay_out() {
  const std::size_t margin = margin_bytes();
  std::size_t start = 0;
  for (const auto& [name, buffer] : call_.tensors) {
    const TensorSpec& spec = call_.layer->tensor(name);
    if (spec.integer()) continue;
    Copy copy{.name = name,
              .host = {static_cast<std::byte*>(buffer.data),
                       static_cast<std::size_t>(element_count(buffer.shape) * size_of(call_.dtype))},
              .is_result = spec.role == (backward_ ? Role::gradient : Role::output),
              .start = start,
              .before = margin + reinterpret_cast<std::uintptr_t>(buffer.data) % 16,
              .after = margin};
    // The margin reaches the next tensor's, so that no byte goes unwatched.
    if (margin > 0) copy.after += (kAlignment - copy.size() % kAlignment) % kAlignment;
    if (allocations_.empty() || margin == 0 || start + copy.size() > kMostSharedBytes) {
      allocations_.emplace_back();
      copy.start = 0;
    }
    start = copy.start + copy.size();
    allocations_.back().copies.push_back(std::move(copy));
  }
}

void StagedCall::finish() {
  for (const Allocation& allocation : allocations_) {
    image_.resize(allocation.size());
    device_.download(allocation.device.get(), image_);
    for (const Copy& copy : allocation.copies) take_back(copy);
  }
}

void StagedCall::take_back(const Copy& copy) const {
  const auto image = std::span(image_).subspan(copy.start, copy.size());
  if (!untouched(image.first(copy.before)) || !untouched(image.last(copy.after))) {
    report("stays_in_bounds", copy.name, text("a kernel wrote outside ", copy.name));
  }
  if (copy.host.empty()) return;
  if (copy.is_result) {
    std::memcpy(copy.host.data(), &image[copy.before], copy.host.size());
  } else if (std::memcmp(copy.host.data(), &image[copy.before], copy.host.size()) != 0) {
    report("inputs_unchanged", copy.name, text("a kernel changed ", copy.name, ", which it may only read"));
  }
}

void StagedCall::report(const std::string& property, const std::string& tensor,
                        const std::string& message) const {
  if (call_.findings == nullptr) throw Error(message);
  call_.findings->push_back({.property = property,
                             .direction = backward_ ? Direction::backward : Direction::forward,
                             .tensor = tensor,
                             .message = message});
}

}  // namespace seqparity::gpu
