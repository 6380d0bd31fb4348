#include "optimized/cpu/tile_engine.h"

#include "optimized/cpu/row_chunks.h"

namespace seqparity::optimized {
namespace {

template <class T>
ChunkSum<T> chunk_of(const BatchSum<T>& sum, Index chunk, T* scratch) {
  return {.left = sum.left,
          .left_columns = sum.weight.rows(),
          .right = sum.right,
          .rows = rows_of_chunk(chunk, sum.rows),
          .next_rows = rows_of_chunk(chunk + 1, sum.rows),
          .columns = {0, sum.columns},
          .out = grid_of(sum.weight),
          .column_sums = sum.bias,
          .scratch = scratch};
}

/// Each thread adds all chunks, in order, to some of the columns.
template <class T>
void add_by_columns(const BatchSum<T>& sum, Index chunks, Sheets<T> scratch, int threads) {
  run_on_threads(threads, [&](int thread) {
    const Range own = share_of(sum.columns, routines<T>().panel, thread, threads);
    for (Index chunk = 0; chunk < chunks && own.size() > 0; ++chunk) {
      ChunkSum<T> part = chunk_of(sum, chunk, scratch[thread].data);
      part.columns = own;
      routines<T>().sum_chunk(part);
    }
  });
}

/// Each thread sums some of the chunks, and their sums are added in order afterwards.
template <class T>
void add_by_chunks(const BatchSum<T>& sum, Index chunks, Sheets<T> scratch, Workspace& workspace,
                   int threads) {
  const Routines<T>& simd = routines<T>();
  const Index size = sum.weight.size();
  const Grid<T> sums = workspace.sheets<T>(1, chunks, size + sum.columns)[0];
  run_on_threads(threads, [&](int thread) {
    const Range own = share_of(chunks, 1, thread, threads);
    for (Index chunk = own.begin; chunk < own.end; ++chunk) {
      ChunkSum<T> part = chunk_of(sum, chunk, scratch[thread].data);
      part.out.data = sums.row(chunk);
      if (sum.bias) part.column_sums = sums.row(chunk) + size;
      part.add = false;
      simd.sum_chunk(part);
    }
  });
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    simd.put(sums.row(chunk), size, sum.weight.data(), true);
    if (sum.bias) simd.put(sums.row(chunk) + size, sum.columns, sum.bias, true);
  }
}

}  // namespace

template <class T>
void TileEngine<T>::plan(Offsets offsets, Index groups, Index width, Timetable& timetable) const {
  // A small step stays in the cache beside the weights. Wide layers need more rows to pay for reading theirs.
  timetable.wrapped(offsets, groups, width <= 64 ? 36 : width <= 256 ? 18 : 96);
}

template <class T>
Index TileEngine<T>::packed_size(const Factor<T>& factor) {
  return round_up(factor.columns(), routines<T>().panel) * factor.depth();
}

template <class T>
Factor<T> TileEngine<T>::packed_into(Factor<T> factor, T* memory, int threads) {
  const Index panels = divide_up(factor.columns(), routines<T>().panel);
  threads = threads_worth(kElementCost * static_cast<double>(factor.weight.size()), threads);
  run_on_threads(
      threads, [&](int thread) { routines<T>().pack(factor, share_of(panels, 1, thread, threads), memory); });
  factor.packed = memory;
  return factor;
}

template <class T>
Factor<T> TileEngine<T>::prepare(Factor<T> factor, Workspace& workspace, int threads) const {
  return packed_into(factor, workspace.take<T>(packed_size(factor)), threads);
}

template <class T>
void TileEngine<T>::add(const BatchSum<T>& sum, Workspace& workspace, int threads) const {
  if (!sum.weight && !sum.bias) return;
  const Index depth = sum.weight.rows();
  const Index chunks = divide_up(sum.rows, common::kChunkRows);
  threads = threads_worth(static_cast<double>(sum.rows * sum.columns) * (depth + kElementCost), threads);
  const Sheets<T> scratch = workspace.sheets<T>(threads, 1, routines<T>().chunk_scratch(depth));
  // The sums of all chunks of a small gradient take little room, and it has too few panels to share out.
  if (threads > 1 && depth <= common::kChunkRows / 4) {
    add_by_chunks(sum, chunks, scratch, workspace, threads);
  } else {
    add_by_columns(sum, chunks, scratch, threads);
  }
}

template class TileEngine<float>;
template class TileEngine<double>;

}  // namespace seqparity::optimized
