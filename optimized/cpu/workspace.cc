#include "optimized/cpu/workspace.h"

#include <sys/mman.h>

#include <new>

namespace seqparity::optimized {
namespace {

std::vector<Block>& blocks_of_this_thread() {
  thread_local std::vector<Block> blocks;
  return blocks;
}

}  // namespace

void Block::Free::operator()(void* memory) const { ::operator delete(memory, std::align_val_t(alignment)); }

void* Block::reserve_bytes(std::size_t bytes) {
  if (memory_ && bytes <= bytes_) return memory_.get();
  // On small pages, weights that nearly fill the L2 cache collide in it, and overflow the TLB.
  constexpr Index kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage / 8;
  const std::size_t alignment = huge ? kHugePage : kLineBytes;
  bytes = round_up(static_cast<Index>(bytes), static_cast<Index>(alignment));
  memory_.reset();
  memory_ = {::operator new(bytes, std::align_val_t(alignment)), Free{alignment}};
  bytes_ = bytes;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory_.get(), bytes, MADV_HUGEPAGE);  // Only a hint, so failure is no error.
#endif
  return memory_.get();
}

Workspace::Workspace() : blocks_(blocks_of_this_thread()) {}

Block& Workspace::next_block() {
  if (used_ == blocks_.size()) blocks_.emplace_back();
  return blocks_[used_++];
}

}  // namespace seqparity::optimized
