// How an element-wise operation is written once for every back end and precision.
//
// Like every operation, it lists the tensors that it `reads()` and `writes()`; a written tensor may
// be read too. The back end visits the rows and columns of `domain()`, whose element type is T.
// `row<T>(r, visit)` calls visit(function, operands...), and the back end then calls
// function(column, values...) with each operand's element as a float. So the operation holds the
// mathematics, and the back end the loads, stores, conversions and vector widths.
#pragma once

#include <array>

#include "src/ops/math.h"

namespace nmt {

template <class Op>
concept Elementwise = requires(const Op& op) { op.domain(); };

// As an element-wise operation, but each row of `row_domain()` is visited whole, so it may also ask
// for `visit.sum(function, operands...)`: the sum over the columns of what the function returns.
template <class Op>
concept Rowwise = requires(const Op& op) { op.row_domain(); };

using NoTensors = std::array<Tensor*, 0>;

// A row of a tensor. A null one reads as zeros and is not written.
template <class T, bool kReads, bool kWrites>
struct Operand {
  T* row;
};

// Row `r` from column `first` on. It is null if the tensor is absent or `r` is negative.
template <class T>
NMT_HOST_DEVICE T* row_or_null(const Tensor& tensor, int64_t r, int64_t first) {
  return tensor && r >= 0 ? tensor.row<T>(r) + first : nullptr;
}

template <class T>
NMT_HOST_DEVICE Operand<T, true, false> reading(const Tensor& tensor, int64_t r,
                                                int64_t first = 0) {
  return {row_or_null<T>(tensor, r, first)};
}

template <class T>
NMT_HOST_DEVICE Operand<T, false, true> writing(const Tensor& tensor, int64_t r,
                                                int64_t first = 0) {
  return {row_or_null<T>(tensor, r, first)};
}

template <class T>
NMT_HOST_DEVICE Operand<T, true, true> updating(const Tensor& tensor, int64_t r,
                                                int64_t first = 0) {
  return {row_or_null<T>(tensor, r, first)};
}

}  // namespace nmt
