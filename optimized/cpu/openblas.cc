#include "optimized/cpu/openblas.h"

#include <cblas.h>

#include <limits>

#include "cases/network_pass.h"
#include "core/text.h"
#include "optimized/cpu/backends.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/row_chunks.h"

namespace seqparity::openblas {
namespace {

using namespace optimized;

/// Leaves room for the padding of scratch rows.
constexpr Index kLargestSize = std::numeric_limits<blasint>::max() / 2;

template <class T, class ForFloat, class ForDouble>
constexpr auto blas(ForFloat for_float, ForDouble for_double) {
  return std::get<std::is_same_v<T, float> ? 0 : 1>(std::tuple(for_float, for_double));
}

template <class T>
class BlasEngine final : public Engine<T> {
 public:
  /// OpenBLAS packs large weights anew for every product.
  Index least_group_rows(Index weight_bytes) const override {
    return weight_bytes > kCachedWeightBytes / 2 ? 32 : 1;
  }

  /// Sequences beyond the most slots go in later waves, so that a step stays in the cache.
  void plan(Offsets offsets, Index groups, Index width, Timetable& timetable) const override {
    timetable.by_length(offsets, groups, width <= 128 ? 48 : 256);
  }

  Factor<T> prepare(Factor<T> factor, Workspace& workspace, int /*threads*/) const override {
    if (const Index size = std::max(factor.depth(), factor.columns()); size > kLargestSize) {
      throw Error(
          text("openblas takes weights of at most ", kLargestSize, " rows and columns, but one has ", size));
    }
    if (openblas_get_num_threads() != 1) openblas_set_num_threads(1);
    if (!factor.transposed) return factor;
    // Products of few rows are faster without a transpose, so that is done once.
    T* copy = workspace.take<T>(factor.weight.size());
    kCopy(CblasRowMajor, CblasTrans, factor.columns(), factor.depth(), 1, factor.weight.data(),
          factor.depth(), copy, factor.columns());
    return forward_factor<T>({copy, factor.depth(), factor.columns()});
  }

  void multiply(const Product<T>& product) const override {
    const Matrix<const T>& weight = product.right->weight;
    const Index columns = product.columns.size();
    const T* right = weight.data() + product.columns.begin;
    T* out = product.out.data + product.columns.begin;
    if (product.rows > 1) {
      return kGemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, product.rows, columns, weight.rows(), 1,
                   product.left.data, product.left.stride, right, weight.columns(), product.add ? 1 : 0, out,
                   product.out.stride);
    }
    // gemv scales what it finds, and a NaN there may survive being scaled by zero.
    if (!product.add) std::fill_n(out, columns, T(0));
    kGemv(CblasRowMajor, CblasTrans, weight.rows(), columns, 1, right, weight.columns(), product.left.data, 1,
          1, out, 1);
  }

  void add(const BatchSum<T>& sum, Workspace& workspace, int threads) const override {
    const double elements = static_cast<double>(sum.rows) * static_cast<double>(sum.columns);
    if (sum.bias) {
      sum_by_chunks<T>(sum.rows, {sum.bias, sum.columns}, workspace,
                       threads_worth(elements * kElementCost, threads), [&](Range rows, T* sums) {
                         for (Index row = rows.begin; row < rows.end; ++row) {
                           routines<T>().put(sum.right.row(row), sum.columns, sums, true);
                         }
                       });
    }
    if (!sum.weight) return;
    threads = threads_worth(elements * static_cast<double>(sum.weight.rows()), threads);
    const Grid<const T> left = on_a_grid(sum.left, sum.rows, sum.weight.rows(), workspace, threads);
    run_on_threads(threads, [&](int thread) {
      const Range own = share_of(sum.columns, kLine<T>, thread, threads);
      for (Index first = 0; first < sum.rows && own.size() > 0; first += kLargestSize) {
        kGemm(CblasRowMajor, CblasTrans, CblasNoTrans, sum.weight.rows(), own.size(),
              std::min(kLargestSize, sum.rows - first), 1, left.row(first), left.stride,
              sum.right.row(first) + own.begin, sum.right.stride, 1, sum.weight.data() + own.begin,
              sum.columns);
      }
    });
  }

 private:
  static constexpr auto kGemm = blas<T>(cblas_sgemm, cblas_dgemm);
  static constexpr auto kCopy = blas<T>(cblas_somatcopy, cblas_domatcopy);
  static constexpr auto kGemv = blas<T>(cblas_sgemv, cblas_dgemv);

  static Grid<const T> on_a_grid(RowSource<T> from, Index rows, Index columns, Workspace& workspace,
                                 int threads) {
    if (from.list == nullptr) return from.grid;
    const Grid<T> to = {workspace.take<T>(rows * columns), columns};
    run_on_threads(threads, [&](int thread) {
      const Range own = share_of(rows, 1, thread, threads);
      for (Index row = own.begin; row < own.end; ++row) std::copy_n(from.row(row), columns, to.row(row));
    });
    return to;
  }
};

}  // namespace

template <class T>
const Kernels<T>& kernels() {
  static const BlasEngine<T> engine;
  static const Kernels<T> table = kernels_on(engine);
  return table;
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();

Backend backend() {
  Backend result = make_backend("openblas", kernels<float>(), kernels<double>());
  add_networks(result);
  result.claims = {Claim::rerun, Claim::inference, Claim::gradient_subset};
  result.code_path = text(current_target().name, ", OpenBLAS ", openblas_get_corename());
  return result;
}

}  // namespace seqparity::openblas
