// The part of cuBLAS that the back end calls. Matrices are column-major.
#include <cublas_v2.h>

#include "tests/stand_in/library.h"
#include "tests/stand_in/machine.h"
#include "tests/stand_in/numbers.h"

using namespace nmt::stand_in;
using nmt::DataType;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cublasContext {
  int gpu = 0;
  cudaStream_t stream = nullptr;
  Span workspace;
  bool sums_in_fp32 = false;  // even the parts of a sum with a 16-bit result
};

namespace {

template <class Body>
cublasStatus_t call(const char* function, const Body& body) {
  Machine& m = machine();
  return static_cast<cublasStatus_t>(m.call(function, CUBLAS_STATUS_EXECUTION_FAILED,
                                            [&] { return body(m), CUBLAS_STATUS_SUCCESS; }));
}

cublasContext& use(Machine& m, cublasHandle_t handle) {
  m.expect_current(m.get(handle).gpu, "the handle");
  return *handle;
}

DataType type_of(cudaDataType type) {
  if (type == CUDA_R_16BF) return DataType::kBfloat16;
  if (type == CUDA_R_16F) return DataType::kFloat16;
  require(type == CUDA_R_32F, "the stand-in has only fp32, bf16 and fp16");
  return DataType::kFloat32;
}

// op(X), of that many rows and columns.
struct Operand {
  Numbers values;
  int leading;
  bool transposed;
  int rows, cols;

  float operator()(int64_t row, int64_t col) const {
    return transposed ? values[row * leading + col] : values[col * leading + row];
  }
  Span span(int gpu) const {
    const int64_t height = transposed ? cols : rows;
    const int64_t width = transposed ? rows : cols;
    require(height > 0 && width > 0, "a matrix is {} by {}", height, width);
    require(leading >= height, "a leading dimension of {} for {} rows", leading, height);
    return {gpu, values.start, ((width - 1) * leading + height) * values.element_bytes()};
  }
};

void enqueue_product(Machine& m, cublasHandle_t handle, cublasOperation_t op_a,
                     cublasOperation_t op_b, int rows, int cols, int depth, const void* alpha,
                     const void* A, cudaDataType a_type, int lda, const void* B,
                     cudaDataType b_type, int ldb, const void* beta, void* C, cudaDataType c_type,
                     int ldc, cublasComputeType_t compute) {
  const auto [gpu, stream, workspace, sums_in_fp32] = use(m, handle);
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a_type == CUDA_R_32F;
  require(a_type == b_type && (c_type == a_type || c_type == CUDA_R_32F) &&
              (tf32 || compute == CUBLAS_COMPUTE_32F),
          "these types do not go together");
  require(c_type == CUDA_R_32F || sums_in_fp32, "parts of these sums may be added in 16 bits");
  m.expect_current(m.get(stream).queue->gpu, "the stream");
  m.expect_no_collective_under_way();
  require(workspace.bytes > 0, "the handle has no workspace; setting its stream discards it");
  m.expect_valid(workspace);
  const Operand a{{A, type_of(a_type)}, lda, op_a != CUBLAS_OP_N, rows, depth};
  const Operand b{{B, type_of(b_type)}, ldb, op_b != CUBLAS_OP_N, depth, cols};
  const Operand c{{C, type_of(c_type)}, ldc, false, rows, cols};
  const auto multiply = [=, scale = Numbers{alpha}[0], keep = Numbers{beta}[0]] {
    for (int64_t j = 0; j < cols; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        float sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += tf32 ? round_to(kTf32Bits, a(i, k)) * round_to(kTf32Bits, b(k, j))
                      : a(i, k) * b(k, j);
        }
        c.values.set(j * ldc + i, scale * sum + (keep == 0 ? 0 : keep * c(i, j)));
      }
    }
  };
  Work work{.spans = {a.span(gpu), b.span(gpu), c.span(gpu)}};
  if (!m.options.skip_arithmetic) work.run = multiply;
  m.enqueue(stream, std::move(work));
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t) { return "the stand-in failed"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return call(__func__, [&](Machine& m) {
    m.expect_no_collective_under_way();
    *handle = m.create("a cuBLAS handle", cublasContext{.gpu = m.current_gpu()});
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return call(__func__, [&](Machine& m) { m.destroy(&use(m, handle)); });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    use(m, handle).stream = stream;
    handle->workspace = {};
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call(__func__, [&](Machine& m) {
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "the workspace is not aligned");
    handle->workspace = {use(m, handle).gpu, workspace, static_cast<int64_t>(bytes)};
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call(__func__, [&](Machine& m) {
    use(m, handle).sums_in_fp32 = (mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != 0;
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int rows, int cols, int depth, const void* alpha, const void* A,
                            cudaDataType a_type, int lda, const void* B, cudaDataType b_type,
                            int ldb, const void* beta, void* C, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t) {
  return call(__func__, [&](Machine& m) {
    enqueue_product(m, handle, op_a, op_b, rows, cols, depth, alpha, A, a_type, lda, B, b_type, ldb,
                    beta, C, c_type, ldc, compute);
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int rows, int cols, int depth,
                                          const void* alpha, const void* A, cudaDataType a_type,
                                          int lda, long long a_stride, const void* B,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* C, cudaDataType c_type, int ldc,
                                          long long c_stride, int count,
                                          cublasComputeType_t compute, cublasGemmAlgo_t) {
  return call(__func__, [&](Machine& m) {
    require(a_stride >= 0 && b_stride >= 0, "a negative stride");
    require(c_stride >= int64_t{ldc} * (cols - 1) + rows, "the results overlap");
    for (int i = 0; i < count; ++i) {
      const auto at = [&](const void* start, long long stride, cudaDataType type) {
        return const_cast<char*>(static_cast<const char*>(start)) +
               i * stride * nmt::size_of(type_of(type));
      };
      enqueue_product(m, handle, op_a, op_b, rows, cols, depth, alpha, at(A, a_stride, a_type),
                      a_type, lda, at(B, b_stride, b_type), b_type, ldb, beta,
                      at(C, c_stride, c_type), c_type, ldc, compute);
    }
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

// The header overloads the names.
using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, const void*,
                                cudaDataType, int, const void*, void*, cudaDataType, int,
                                cublasComputeType_t, cublasGemmAlgo_t);
using Batched = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                   int, const void*, const void*, cudaDataType, int, long long,
                                   const void*, cudaDataType, int, long long, const void*, void*,
                                   cudaDataType, int, long long, int, cublasComputeType_t,
                                   cublasGemmAlgo_t);

const bool kExported = export_functions(
    {NMT_EXPORT(cublasGetStatusString),
     NMT_EXPORT(cublasCreate),
     NMT_EXPORT(cublasDestroy),
     NMT_EXPORT(cublasSetStream),
     NMT_EXPORT(cublasSetWorkspace),
     NMT_EXPORT(cublasSetMathMode),
     {"cublasGemmEx", reinterpret_cast<void*>(static_cast<Gemm>(&cublasGemmEx))},
     {"cublasGemmStridedBatchedEx",
      reinterpret_cast<void*>(static_cast<Batched>(&cublasGemmStridedBatchedEx))}});
