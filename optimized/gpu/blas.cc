#include "optimized/gpu/blas.h"

#include <cublas_v2.h>

#include "core/error.h"
#include "core/text.h"

namespace seqparity::gpu {
namespace {

/// What NVIDIA recommends for Hopper.
constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(text(status == CUBLAS_STATUS_ALLOC_FAILED ? "out of device memory: " : "",
                   "cuBLAS failed while ", doing, ": ", cublasGetStatusString(status)));
}

template <class T>
auto gemm() {
  if constexpr (std::is_same_v<T, float>) {
    return cublasSgemm_64;
  } else {
    return cublasDgemm_64;
  }
}

}  // namespace

Blas::Blas(const StreamLease& stream, bool tf32) {
  workspace_.reserve(stream, kWorkspaceBytes);
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "starting");
  handle_.reset(handle, cublasDestroy);
  check(cublasSetMathMode(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "setting the precision");
}

template <class T>
void Blas::multiply(cudaStream_t stream, const Product<T>& product, bool add) {
  if (stream_ != stream) {
    stream_.reset();
    check(cublasSetStream(handle_.get(), stream), "setting the stream");
    // Setting the stream drops the workspace.
    check(cublasSetWorkspace(handle_.get(), workspace_.data(), kWorkspaceBytes), "setting the workspace");
    stream_ = stream;
  }
  const auto form = [](const Operand<T>& operand) { return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const T alpha = 1;
  const T beta = add ? 1 : 0;
  // cuBLAS is column-major, so it computes the transpose of the result, with the operands exchanged.
  check(gemm<T>()(handle_.get(), form(product.right), form(product.left), product.columns, product.rows,
                  product.depth, &alpha, product.right.data, product.right.stride, product.left.data,
                  product.left.stride, &beta, product.out, product.columns),
        "multiplying");
}

template void Blas::multiply(cudaStream_t, const Product<float>&, bool);
template void Blas::multiply(cudaStream_t, const Product<double>&, bool);

}  // namespace seqparity::gpu
