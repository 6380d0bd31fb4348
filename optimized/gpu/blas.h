#pragma once

#include <optional>

#include "core/view.h"
#include "optimized/gpu/runtime.h"

struct cublasContext;

namespace seqparity::gpu {

/// A row-major matrix with `stride` elements from row to row, or the transpose of one.
template <class T>
struct Operand {
  const T* data = nullptr;
  Index stride = 0;
  bool transposed = false;

  Operand from_column(Index column) const { return {data ? data + column : nullptr, stride, transposed}; }
};

/// out = left @ right, where `out` is `rows` x `columns` with no gaps.
template <class T>
struct Product {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  Operand<T> left;
  Operand<T> right;
  T* out = nullptr;
};

/// A cuBLAS handle with a workspace of its own, so that a captured product allocates nothing and has the bits
/// of one that is launched directly.
class Blas {
 public:
  Blas(const StreamLease& stream, bool tf32);

  /// No size may be 0. With `add`, the product is added to `out`.
  template <class T>
  void multiply(cudaStream_t stream, const Product<T>& product, bool add);

 private:
  Block workspace_;
  std::shared_ptr<cublasContext> handle_;
  std::optional<cudaStream_t> stream_;  ///< That the handle is set to.
};

}  // namespace seqparity::gpu
