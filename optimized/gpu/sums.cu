#include <algorithm>

#include "optimized/common/order.h"
#include "optimized/gpu/launch.cuh"
#include "optimized/gpu/sums.h"

namespace seqparity::gpu {
namespace {

// A block computes one chain for each element of a square tile, and a thread 4 x 4 of those.
constexpr int kTile = 64;
constexpr int kTileDepth = 16;
constexpr int kTilePitch = kTile + 4;  // Spreads a column over the banks, and keeps quads aligned.
constexpr int kTileThreads = kTile * kTile / 16;

/// The most elements that the chains of a weight gradient take before they are added up.
constexpr Index kMostPending = Index{1} << 24;

/// One operand of a product. Element k of line i, which is a row of the left or a column of the right.
template <class T>
struct Lines {
  const T* data;
  Index count;
  Index line_stride;
  Index depth_stride;

  /// Copies kTile lines, from `first_k` on, into tile[k][line]. Neighbouring threads read neighbours.
  SEQPARITY_DEVICE void stage(Index first_line, Index first_k, Index end_k, T padding, T* tile) const {
#pragma unroll
    for (int pass = 0; pass < kTile * kTileDepth / kTileThreads; ++pass) {
      const int element = pass * kTileThreads + static_cast<int>(threadIdx.x);
      const int i = depth_stride == 1 ? element / kTileDepth : element % kTile;
      const int k = depth_stride == 1 ? element % kTileDepth : element / kTile;
      const bool inside = first_line + i < count && first_k + k < end_k;
      tile[k * kTilePitch + i] =
          inside ? data[(first_line + i) * line_stride + (first_k + k) * depth_stride] : padding;
    }
  }
};

/// Consecutive chains of a product, each into a matrix of its own.
template <class T>
struct Chains {
  Lines<T> left, right;
  Index first_k, depth, chain;
  T* out;
};

template <class T>
__global__ void __launch_bounds__(kTileThreads) chains_kernel(const Chains<T> __grid_constant__ job) {
  const Index rows = job.left.count;
  const Index columns = job.right.count;
  const Index across = divide_up(columns, kTile);
  const Index tiles = across * divide_up(rows, kTile);
  const Index chain = blockIdx.x / tiles;
  const Index first_row = blockIdx.x % tiles / across * kTile;
  const Index first_column = blockIdx.x % across * kTile;
  const int row = static_cast<int>(threadIdx.x) / (kTile / 4) * 4;
  const int column = static_cast<int>(threadIdx.x) % (kTile / 4) * 4;
  const bool needed = first_row + row < rows && first_column + column < columns;

  T* left = shared_memory<T>();
  T* right = left + kTileDepth * kTilePitch;
  T sums[4][4] = {};
  const Index begin = job.first_k + chain * job.chain;
  const Index end = smaller(begin + job.chain, job.depth);
  for (Index first_k = begin; first_k < end; first_k += kTileDepth) {
    job.left.stage(first_row, first_k, end, T(0), left);
    job.right.stage(first_column, first_k, end, neutral<T>(), right);
    __syncthreads();
    if (needed) {
#pragma unroll
      for (int k = 0; k < kTileDepth; ++k) {
        const Quad<T> a = quad_at(left + k * kTilePitch + row);
        const Quad<T> b = quad_at(right + k * kTilePitch + column);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[i][j] = common::mul_add(a.at[i], b.at[j], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (first_row + row + i >= rows || first_column + column + j >= columns) continue;
      job.out[(chain * rows + first_row + row + i) * columns + first_column + column + j] = sums[i][j];
    }
  }
}

template <class T>
void compute_chains(Queue& queue, const Product<T>& product, Index chain, Index first, Index count, T* out) {
  const auto lines = [](const Operand<T>& operand, Index size, bool along_rows) {
    return along_rows ? Lines<T>{operand.data, size, operand.stride, 1}
                      : Lines<T>{operand.data, size, 1, operand.stride};
  };
  const Index tiles = divide_up(product.rows, kTile) * divide_up(product.columns, kTile);
  launch(chains_kernel<T>,
         {queue.stream(), tiles * count, kTileThreads, sizeof(T) * 2 * kTileDepth * kTilePitch},
         Chains<T>{lines(product.left, product.rows, !product.left.transposed),
                   lines(product.right, product.columns, product.right.transposed), first * chain,
                   product.depth, chain, out});
}

/// Where the old value of a result goes among the chains that are added up.
enum class Old { unused, replaced_by_zero, first, last };

template <class T>
struct AddChains {
  const T* chains;
  Index count, size;
  Old old;
  T* out;

  SEQPARITY_DEVICE void operator()(Index i, Index /*column*/) const {
    T sum = old == Old::first ? out[i] : old == Old::replaced_by_zero ? T(0) : neutral<T>();
    for (Index chain = 0; chain < count; ++chain) sum += chains[chain * size + i];
    put(out, i, sum, old == Old::last);
  }
};

template <class T>
void add_chains(Queue& queue, const AddChains<T>& job) {
  for_each(queue.stream(), job.size, 1, job);
}

template <class T>
struct SumChunk {
  Operand<T> terms, factors;
  Index rows, columns;
  T* sums;

  SEQPARITY_DEVICE void operator()(Index chunk, Index j) const {
    const Index end = smaller(rows, (chunk + 1) * common::kChunkRows);
    T sum = 0;
#pragma unroll 16
    for (Index row = chunk * common::kChunkRows; row < end; ++row) {
      const T factor = factors.data != nullptr ? factors.data[row * factors.stride + j] : T(1);
      sum = common::mul_add(terms.data[row * terms.stride + j], factor, sum);
    }
    sums[chunk * columns + j] = sum;
  }
};

}  // namespace

template <class T>
void multiply(Queue& queue, const Product<T>& product, Index chain, bool add) {
  const Index size = product.rows * product.columns;
  if (product.out == nullptr || size == 0) return;
  if (Blas* blas = queue.blas()) return blas->multiply(queue.stream(), product, add);
  const Index count = divide_up(product.depth, chain);
  if (count == 1 && !add) return compute_chains(queue, product, chain, 0, 1, product.out);
  T* chains = queue.scratch<T>(count * size);
  compute_chains(queue, product, chain, 0, count, chains);
  add_chains<T>(queue, {chains, count, size, add ? Old::last : Old::unused, product.out});
}

template <class T>
void sum_outer_products(Queue& queue, Index rows, Operand<T> left, Operand<T> right, Matrix<T> gradient,
                        bool accumulate) {
  if (!gradient) return;
  if (rows == 0) return queue.zero_gradients(accumulate, gradient);
  left.transposed = true;
  const Product<T> product{gradient.rows(), gradient.columns(), rows, left, right, gradient.data()};
  if (Blas* blas = queue.blas()) return blas->multiply(queue.stream(), product, accumulate);

  const Index chunks = divide_up(rows, common::kChunkRows);
  const Index at_once = std::clamp<Index>(kMostPending / gradient.size(), 1, chunks);
  T* chains = queue.scratch<T>(at_once * gradient.size());
  for (Index first = 0; first < chunks; first += at_once) {
    const Index count = smaller(at_once, chunks - first);
    compute_chains(queue, product, common::kChunkRows, first, count, chains);
    const Old old = accumulate || first > 0 ? Old::first : Old::replaced_by_zero;
    add_chains<T>(queue, {chains, count, gradient.size(), old, gradient.data()});
  }
}

template <class T>
void sum_rows(Queue& queue, Index rows, Operand<T> terms, Operand<T> factors, Vector<T> gradient,
              bool accumulate) {
  if (!gradient) return;
  const Index chunks = divide_up(rows, common::kChunkRows);
  T* sums = queue.scratch<T>(chunks * gradient.size());
  for_each(queue.stream(), chunks, gradient.size(), SumChunk<T>{terms, factors, rows, gradient.size(), sums});
  add_chains<T>(queue, {sums, chunks, gradient.size(), accumulate ? Old::first : Old::replaced_by_zero,
                        gradient.data()});
}

template void multiply(Queue&, const Product<float>&, Index, bool);
template void multiply(Queue&, const Product<double>&, Index, bool);
template void sum_outer_products(Queue&, Index, Operand<float>, Operand<float>, Matrix<float>, bool);
template void sum_outer_products(Queue&, Index, Operand<double>, Operand<double>, Matrix<double>, bool);
template void sum_rows(Queue&, Index, Operand<float>, Operand<float>, Vector<float>, bool);
template void sum_rows(Queue&, Index, Operand<double>, Operand<double>, Vector<double>, bool);

}  // namespace seqparity::gpu
