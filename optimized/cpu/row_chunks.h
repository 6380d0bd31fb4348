#pragma once

#include "optimized/common/order.h"
#include "optimized/cpu/simd/routines.h"
#include "optimized/cpu/threads.h"
#include "optimized/cpu/workspace.h"

// Sharing the rows of a batch among threads.

namespace seqparity::optimized {

/// Passes over memory cost about this many multiply-adds an element.
inline constexpr double kElementCost = 8;

/// Gradients that are sums start from their old contents, or else from zero.
template <class... Views>
void start_sums(bool accumulate, const Views&... gradients) {
  if (!accumulate) (std::fill_n(gradients.data(), gradients.size(), 0), ...);
}

inline Range rows_of_chunk(Index chunk, Index rows) {
  return {chunk * common::kChunkRows, std::min(rows, (chunk + 1) * common::kChunkRows)};
}

/// Calls body(rows, sums) on ranges that cover [0, rows). If `total` is present, each range is one chunk and
/// `sums` is a row of zeros for the body to add to; these rows are then added to `total` in order, so that
/// its bits do not depend on the threads. Otherwise `sums` is null.
template <class T, class Body>
void sum_by_chunks(Index rows, Vector<T> total, Workspace& workspace, int threads, const Body& body) {
  if (!total) {
    return run_on_threads(threads, [&](int thread) { body(share_of(rows, 1, thread, threads), nullptr); });
  }
  const Index chunks = divide_up(rows, common::kChunkRows);
  const Grid<T> sums = workspace.sheets<T>(1, chunks, total.size())[0];
  threads = static_cast<int>(std::clamp<Index>(chunks, 1, threads));
  run_on_threads(threads, [&](int thread) {
    const Range own = share_of(chunks, 1, thread, threads);
    for (Index chunk = own.begin; chunk < own.end; ++chunk) {
      std::fill_n(sums.row(chunk), total.size(), T(0));
      body(rows_of_chunk(chunk, rows), sums.row(chunk));
    }
  });
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    routines<T>().put(sums.row(chunk), total.size(), total.data(), true);
  }
}

}  // namespace seqparity::optimized
