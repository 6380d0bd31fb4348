#include "selftest/kernels/engine/sums.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "selftest/kernels/engine/rounding.h"

namespace seqparity::selftest {
namespace {

/// Term k is the number x[k * x_stride] times the row of `width` numbers at w + k * w_stride.
template <class T>
struct Terms {
  const T* x;
  Index x_stride;
  const T* w;
  Index w_stride;
  Index width;
  Index count;

  Terms part(Index first, Index size, Index step = 1) const {
    return {x + first * x_stride, x_stride * step, w + first * w_stride, w_stride * step, width, size};
  }
};

template <bool kFma, class T>
[[gnu::always_inline]] inline void chain_loop(T* __restrict y, const Terms<T>& terms) {
  for (Index k = 0; k < terms.count; ++k) {
    const T x = terms.x[k * terms.x_stride];
    const T* w = terms.w + k * terms.w_stride;
    for (Index j = 0; j < terms.width; ++j) y[j] = kFma ? std::fma(x, w[j], y[j]) : y[j] + x * w[j];
  }
}

#ifdef __x86_64__
// Without the instruction, each std::fma is a call.
template <class T>
[[gnu::target("fma")]] void chain_with_fma_instruction(T* y, const Terms<T>& terms) {
  chain_loop<true>(y, terms);
}
#endif

/// Adds the terms to y one after another.
template <class T>
[[gnu::noinline]] void chain(const Style& style, T* y, const Terms<T>& terms) {
  if (style.defect == Defect::narrow_accumulator) {
    for (Index k = 0; k < terms.count; ++k) {
      chain_loop<false>(y, terms.part(k, 1));
      round_row(style.stored, y, terms.width);
    }
    return;
  }
  if (!style.fma) return chain_loop<false>(y, terms);
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) return chain_with_fma_instruction(y, terms);
#endif
  chain_loop<true>(y, terms);
}

template <class T>
[[gnu::noinline]] void add_row(T* y, const T* x, Index width) {
  for (Index j = 0; j < width; ++j) y[j] += x[j];
}

/// `spare` has a row for each level of the tree.
template <class T>
[[gnu::noinline]] void add_pairwise(const Style& style, T* y, const Terms<T>& terms, T* spare) {
  if (terms.count <= 4) return chain(style, y, terms);
  const Index half = terms.count / 2;
  add_pairwise(style, y, terms.part(0, half), spare);
  std::fill_n(spare, terms.width, T(0));
  add_pairwise(style, spare, terms.part(half, terms.count - half), spare + terms.width);
  add_row(y, spare, terms.width);
}

template <class T>
void add_in_order(const Style& style, T* y, const Terms<T>& terms, T* spare) {
  if (style.order == Order::forward) return chain(style, y, terms);
  if (style.order == Order::reversed) return chain(style, y, terms.part(terms.count - 1, terms.count, -1));
  if (style.order == Order::pairwise) return add_pairwise(style, y, terms, spare);
  const Index parts = std::min(style.parts, terms.count);
  for (Index p = 0; p < parts; ++p) {
    const Index first = terms.count * p / parts;
    std::fill_n(spare, terms.width, T(0));
    chain(style, spare,
          style.order == Order::lanes ? terms.part(p, (terms.count - p + parts - 1) / parts, parts)
                                      : terms.part(first, terms.count * (p + 1) / parts - first));
    add_row(y, spare, terms.width);
  }
}

template <class T>
[[gnu::noinline]] void add_sum(const Style& style, T* y, const Terms<T>& terms) {
  if (terms.count == 0) return;
  thread_local std::vector<T> scratch;
  const Index rows = 2 + static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(terms.count)));
  if (std::ssize(scratch) < rows * terms.width) scratch.resize(rows * terms.width);
  T* sum = scratch.data();
  if (style.addend_first) return add_in_order(style, y, terms, sum);
  std::fill_n(sum, terms.width, T(0));
  add_in_order(style, sum, terms, sum + terms.width);
  if (style.eager) round_row(style.stored, sum, terms.width);
  add_row(y, sum, terms.width);
}

template <class T>
[[gnu::noinline]] Table<T> packed(Matrix<const T> matrix, bool transposed, bool tf32) {
  Table<T> table(transposed ? matrix.columns() : matrix.rows(),
                 transposed ? matrix.rows() : matrix.columns());
  if (transposed) {
    for (Index j = 0; j < matrix.columns(); ++j) {
      for (Index i = 0; i < matrix.rows(); ++i) table.row(j)[i] = matrix(i, j);
    }
  } else {
    std::copy_n(matrix.data(), matrix.size(), table.row(0));
  }
  if (tf32) truncate_to_tf32(table.row(0), matrix.size());
  return table;
}

}  // namespace

template <class T>
Packed<T>::Packed(Matrix<const T> matrix, bool transposed, bool tf32)
    : values_(packed(matrix, transposed, tf32)), tf32_(tf32) {}

template <class T>
void Packed<T>::add_product(const Style& style, T* y, const T* x) const {
  const Matrix<const T> w = values_.view();
  const Table<T> short_x = tf32_ ? packed<T>({x, 1, w.rows()}, false, true) : Table<T>();
  add_sum<T>(style, y, {tf32_ ? short_x.row(0) : x, 1, w.data(), w.columns(), w.columns(), w.rows()});
  if (style.eager) round_row(style.stored, y, w.columns());
}

template <class T>
void add_rows(const Style& style, Vector<T> total, Matrix<const T> rows) {
  const T one = 1;
  if (total)
    add_sum<T>(style, total.data(), {&one, 0, rows.data(), rows.columns(), total.size(), rows.rows()});
}

template <class T>
void add_weight_gradient(const Style& style, Matrix<T> weight, Matrix<const T> x, Matrix<const T> y,
                         Index first) {
  if (!weight || x.rows() == 0) return;
  const Table<T> left = packed(x, true, style.tf32.weight_gradient);
  Table<T> right = packed(y, false, style.tf32.weight_gradient);
  if (style.dropped_row >= 0 && style.dropped_row < y.rows()) {
    std::fill_n(right.row(style.dropped_row), y.columns(), T(0));
  }
  for (Index k = 0; k < weight.rows(); ++k) {
    add_sum<T>(style, weight.row(k),
               {left.row(k), 1, right.row(0) + first, y.columns(), weight.columns(), x.rows()});
  }
}

template class Packed<float>;
template class Packed<double>;
template void add_rows(const Style&, Vector<float>, Matrix<const float>);
template void add_rows(const Style&, Vector<double>, Matrix<const double>);
template void add_weight_gradient(const Style&, Matrix<float>, Matrix<const float>, Matrix<const float>,
                                  Index);
template void add_weight_gradient(const Style&, Matrix<double>, Matrix<const double>, Matrix<const double>,
                                  Index);

}  // namespace seqparity::selftest
