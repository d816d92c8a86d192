#include "src/device/tensor.h"

#include "src/base/errors.h"

namespace nmt {

Tensor Tensor::slice_rows(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || first + count > rows || layout != WeightLayout::kPlain) {
    throw Error("rows {} to {} are no view of a [{}, {}] tensor", first, first + count, rows, cols);
  }
  Tensor view = *this;
  view.offset += first * stride;
  view.rows = count;
  return view;
}

Tensor Tensor::slice_cols(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || first + count > cols || layout != WeightLayout::kPlain) {
    throw Error("columns {} to {} are no view of a [{}, {}] tensor", first, first + count, rows,
                cols);
  }
  Tensor view = *this;
  view.offset += first;
  view.cols = count;
  return view;
}

Tensor Tensor::reshape(int64_t new_rows, int64_t new_cols) const {
  if (!contiguous() || new_rows * new_cols != size()) {
    throw Error("a [{}, {}] tensor with stride {} cannot be viewed as [{}, {}]", rows, cols, stride,
                new_rows, new_cols);
  }
  Tensor view = *this;
  view.rows = new_rows;
  view.cols = view.stride = new_cols;
  return view;
}

Tensor Tensor::as(DataType other) const {
  if (bytes() % size_of(other) != 0 || offset * size_of(type) % size_of(other) != 0) {
    throw Error("a [{}, {}] tensor does not hold whole elements of another type", rows, cols);
  }
  Tensor view = flat();
  view.type = other;
  view.offset = offset * size_of(type) / size_of(other);
  view.cols = view.stride = bytes() / size_of(other);
  return view;
}

}  // namespace nmt
