#pragma once

#include "optimized/cpu/simd/pack.h"

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

/// Writes consecutive pieces of a tensor. If that is too large for the caches, it goes past them, which saves
/// reading every line before it is overwritten. Such stores must be whole, aligned lines, so the pieces are
/// then gathered in a small buffer.
template <class T>
class Writer {
 public:
  /// Will write `count` elements of a tensor of `tensor_size`, in pieces of at most `piece`. A `tensor_size`
  /// of 0 asks for ordinary stores, to memory that can be read. With `to` null, next() is null.
  Writer(T* to, Index count, Index piece, Index tensor_size) : to_(to) {
    constexpr Index kCachedBytes = 16 << 20;
    streaming_ = kCanStream && to != nullptr && tensor_size * Index{sizeof(T)} >= kCachedBytes &&
                 piece <= kLargestPiece && count >= 64 * kLine<T>;
    if (streaming_) first_ = end_ = address_of(to) % kLineBytes / sizeof(T);
  }

  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  ~Writer() {
    if (!streaming_) return;
    std::copy(buffer_ + first_, buffer_ + end_, to_);
    finish_streaming();
  }

  /// Where the next piece goes.
  SEQPARITY_FORMULA T* next() { return streaming_ ? buffer_ + end_ : to_; }

  SEQPARITY_FORMULA void advance(Index size) {
    if (streaming_) {
      end_ += size;
      if (end_ >= kLine<T>) write_whole_lines();
    } else if (to_ != nullptr) {
      to_ += size;
    }
  }

 private:
  static constexpr Index kLargestPiece = 256 * kLine<T>;

  void write_whole_lines() {
    Index i = 0;
    if (first_ > 0) {
      to_ = std::copy(buffer_ + first_, buffer_ + kLine<T>, to_);
      first_ = 0;
      i = kLine<T>;
    }
    const Index whole = end_ - end_ % kLine<T>;
    T* to = to_;
    for (; i < whole; i += kLanes<T>, to += kLanes<T>) stream(load(buffer_ + i), to);
    to_ = to;
    end_ -= whole;
    for (i = 0; i < end_; i += kLanes<T>) store(load(buffer_ + whole + i), buffer_ + i);
  }

  alignas(kLineBytes) T buffer_[kLargestPiece + 2 * kLine<T>];
  T* to_;
  // The part of the buffer that is yet to be written. It lies within a line as `to_` does.
  Index first_ = 0;
  Index end_ = 0;
  bool streaming_;
};

/// For some rows of a matrix that may be absent, one row at a time.
template <class T>
Writer<T> row_writer(Matrix<T> matrix, Range rows, bool accumulate = false) {
  return {matrix.row(rows.begin), rows.size() * matrix.columns(), matrix.columns(),
          accumulate ? 0 : matrix.size()};
}

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
