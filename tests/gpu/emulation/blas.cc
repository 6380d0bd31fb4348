#include <cblas.h>
#include <cublas_v2.h>

#include <bit>
#include <vector>

#include "emulation.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  bool has_workspace = false;
};

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) return "the function failed to launch on the GPU";
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "an unsupported value or parameter was passed";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  openblas_set_num_threads(1);
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  handle->has_workspace = emulation::on_device(workspace, bytes);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

namespace emulation {
namespace {

/// A column-major matrix as it is stored.
template <class T>
struct Stored {
  const T* data;
  std::int64_t height, width, stride;

  Stored(const T* first, cublasOperation_t form, std::int64_t rows, std::int64_t columns,
         std::int64_t leading)
      : data(first),
        height(form == CUBLAS_OP_N ? rows : columns),
        width(form == CUBLAS_OP_N ? columns : rows),
        stride(leading) {}

  std::int64_t span() const { return (width - 1) * stride + height; }
  bool valid() const {
    return height > 0 && width > 0 && stride >= height && on_device(data, sizeof(T) * span());
  }
};

/// With 10 bits of fraction, to nearest.
std::vector<float> as_tf32(const Stored<float>& matrix) {
  std::vector<float> values(matrix.data, matrix.data + matrix.span());
  for (float& value : values) {
    if (value == value)
      value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
  }
  return values;
}

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t form_a, cublasOperation_t form_b, std::int64_t m,
                    std::int64_t n, std::int64_t k, const T* alpha, const T* a, std::int64_t lda, const T* b,
                    std::int64_t ldb, const T* beta, T* c, std::int64_t ldc) {
  if (fault != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Stored<T> left(a, form_a, m, k, lda);
  const Stored<T> right(b, form_b, k, n, ldb);
  if (!left.valid() || !right.valid() || !Stored<T>(c, CUBLAS_OP_N, m, n, ldc).valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // cuBLAS would put allocations into the graph.
  if (is_capturing(handle->stream) && !handle->has_workspace) return CUBLAS_STATUS_INVALID_VALUE;
  ++counts.launches;
  [[maybe_unused]] const auto mode = handle->mode;
  enqueue(handle->stream, [=, scale = *alpha, kept = *beta] {
    const auto multiply = [&](auto routine, const T* from_a, const T* from_b) {
      const auto form = [](cublasOperation_t of) { return of == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; };
      routine(CblasColMajor, form(form_a), form(form_b), m, n, k, scale, from_a, lda, from_b, ldb, kept, c,
              ldc);
    };
    if constexpr (std::is_same_v<T, double>) {
      multiply(cblas_dgemm, a, b);
    } else if (mode == CUBLAS_TF32_TENSOR_OP_MATH) {
      multiply(cblas_sgemm, as_tf32(left).data(), as_tf32(right).data());
    } else {
      multiply(cblas_sgemm, a, b);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace emulation

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t form_a, cublasOperation_t form_b,
                              std::int64_t m, std::int64_t n, std::int64_t k, const float* alpha,
                              const float* a, std::int64_t lda, const float* b, std::int64_t ldb,
                              const float* beta, float* c, std::int64_t ldc) {
  return emulation::gemm(handle, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t form_a, cublasOperation_t form_b,
                              std::int64_t m, std::int64_t n, std::int64_t k, const double* alpha,
                              const double* a, std::int64_t lda, const double* b, std::int64_t ldb,
                              const double* beta, double* c, std::int64_t ldc) {
  return emulation::gemm(handle, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
