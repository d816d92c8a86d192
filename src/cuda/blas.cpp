#include "src/cuda/blas.h"

#include <cublas_v2.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "src/base/errors.h"
#include "src/base/units.h"
#include "src/cuda/cuda.h"
#include "src/cuda/library.h"
#include "src/cuda/runtime.h"

namespace nmt::cuda {
namespace {

constexpr Library kCublas{"cuBLAS", "libcublas.so", CUBLAS_VER_MAJOR};
constexpr int64_t kWorkspaceBytes = 32 * kMiB;  // what NVIDIA advises for Hopper and later

int narrow(int64_t size) {
  if (size > std::numeric_limits<int>::max()) throw Error("cuBLAS takes no size of {}", size);
  return static_cast<int>(size);
}

int leading_dimension(const Tensor& tensor) { return narrow(std::max(tensor.stride, tensor.cols)); }

cudaDataType type_of(const Tensor& tensor) {
  if (tensor.type == DataType::kBfloat16) return CUDA_R_16BF;
  return tensor.type == DataType::kFloat16 ? CUDA_R_16F : CUDA_R_32F;
}

// cuBLAS's fast kernels want every extent that is contiguous in memory to be a multiple of 16
// bytes. A long one that is not, such as a vocabulary, is cut into such a body and a short tail.
std::optional<std::array<Matmul, 2>> tail_and_body(const Matmul& op) {
  constexpr int64_t kVectorBytes = 16, kLong = 256;
  for (const Tensor& tensor : {op.out, op.left, op.right}) {
    const int64_t pitch = leading_dimension(tensor) * size_of(tensor.type);
    if ((reinterpret_cast<uintptr_t>(tensor.data()) | pitch) % kVectorBytes != 0) return {};
  }
  const std::array<Range, 3> whole{{{0, op.out.rows}, {0, op.out.cols}, {0, op.depth()}}};
  const std::array contiguous{op.transpose_left, true, !op.transpose_left || op.transpose_right};
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const int64_t excess = whole[axis].end % (kVectorBytes / size_of(op.left.type));
    if (!contiguous[axis] || excess == 0 || whole[axis].end < kLong) continue;
    auto body = whole, tail = whole;
    tail[axis].begin = body[axis].end -= excess;
    // If they are terms of one sum, the tail goes first: rounding its small part loses less.
    std::array parts{op.part(tail[0], tail[1], tail[2]), op.part(body[0], body[1], body[2])};
    std::swap(parts[0].accumulate, parts[1].accumulate);
    return parts;
  }
  return {};
}

}  // namespace

void load_cublas() { find_function(kCublas, "cublasGemmEx"); }

struct Blas::State {
  NMT_LIBRARY_FUNCTION(kCublas, create, cublasCreate);
  NMT_LIBRARY_FUNCTION(kCublas, destroy, cublasDestroy);
  NMT_LIBRARY_FUNCTION(kCublas, describe, cublasGetStatusString);
  NMT_LIBRARY_FUNCTION(kCublas, set_stream, cublasSetStream);
  NMT_LIBRARY_FUNCTION(kCublas, set_workspace, cublasSetWorkspace);
  NMT_LIBRARY_FUNCTION(kCublas, set_math_mode, cublasSetMathMode);
  // The header overloads these names, so their types are spelt out.
  using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);
  static_assert(std::is_pointer_v<decltype(static_cast<Gemm>(&cublasGemmEx))>);
  Gemm gemm = reinterpret_cast<Gemm>(find_function(kCublas, "cublasGemmEx"));
  using Stride = long long;
  using Batched = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void*, cudaDataType, int, Stride,
                                     const void*, cudaDataType, int, Stride, const void*, void*,
                                     cudaDataType, int, Stride, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);
  static_assert(std::is_pointer_v<decltype(static_cast<Batched>(&cublasGemmStridedBatchedEx))>);
  Batched batched = reinterpret_cast<Batched>(find_function(kCublas, "cublasGemmStridedBatchedEx"));

  int ordinal = 0;
  bool tf32 = false;  // for factors in fp32
  DeviceMemory workspace;
  cublasHandle_t handle = nullptr;

  ~State() {
    if (handle && cudaSetDevice(ordinal) == cudaSuccess) destroy(handle);
  }

  void check(cublasStatus_t status, const char* action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    if (status == CUBLAS_STATUS_ALLOC_FAILED) cuda::check(cudaErrorMemoryAllocation, action);
    throw Error("cuda:{} could not {}: {}", ordinal, action, describe(status));
  }
};

Blas::Blas(int ordinal, cudaStream_t stream, Precision precision)
    : state_(std::make_unique<State>()) {
  State& blas = *state_;
  blas.ordinal = ordinal;
  blas.workspace = allocate_on_gpu(ordinal, kWorkspaceBytes);
  blas.tf32 = precision == Precision::kTf32;
  constexpr const char* kAction = "start cuBLAS";
  blas.check(blas.create(&blas.handle), kAction);
  blas.check(blas.set_stream(blas.handle, stream), kAction);  // First: it discards the workspace.
  blas.check(blas.set_workspace(blas.handle, blas.workspace.get(), kWorkspaceBytes), kAction);
  // Otherwise the parts of a sum may be added in the result's 16 bits.
  blas.check(blas.set_math_mode(blas.handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
             kAction);
}

Blas::~Blas() = default;

// cuBLAS is column-major and so sees every matrix transposed: out^T = right^T . left^T.
void Blas::run(const Matmul& op, const Matmul* second) {
  if (const auto parts = second ? std::nullopt : tail_and_body(op)) {
    for (const Matmul& part : *parts) run(part);
    return;
  }
  const auto flag = [](bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const float alpha = 1;
  const float beta = op.accumulate ? 1 : 0;
  const cudaDataType factors = type_of(op.left);
  const cublasComputeType_t compute =
      state_->tf32 && factors == CUDA_R_32F ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const auto multiply = [&](auto function, auto... operands) {
    state_->check(function(state_->handle, flag(op.transpose_right), flag(op.transpose_left),
                           narrow(op.out.cols), narrow(op.out.rows), narrow(op.depth()), &alpha,
                           operands..., compute, CUBLAS_GEMM_DEFAULT),
                  "multiply matrices");
  };
  const auto& [out, left, right] = std::tie(op.out, op.left, op.right);
  if (!second) {
    return multiply(state_->gemm, right.data(), factors, leading_dimension(right), left.data(),
                    factors, leading_dimension(left), &beta, out.data(), type_of(out),
                    leading_dimension(out));
  }
  multiply(state_->batched, right.data(), factors, leading_dimension(right),
           second->right.offset - right.offset, left.data(), factors, leading_dimension(left),
           second->left.offset - left.offset, &beta, out.data(), type_of(out),
           leading_dimension(out), second->out.offset - out.offset, /*batchCount=*/2);
}

}  // namespace nmt::cuda
