// What the operations of any recurrent cell share.
#pragma once

#include "src/ops/elementwise.h"

namespace nmt {

// A pass over a run of time steps. A back end runs it by passing itself to `unroll`, which gives it
// one product with `weight_hh` and one element-wise cell for each step. `continues` says whether
// the first step has a product too, and `passed_on` is the width of what each step gives to the
// next one's.
template <class Op>
concept Unrolled = requires(const Op& op) {
  op.steps;
  op.gates;
  op.weight_hh;
  op.narrowed;
  op.continues();
  op.passed_on();
};

// A cell that also leaves its result in bf16 for the next step's product, which saves a launch.
template <class Cell>
struct Narrowing {
  Cell cell;
  Narrow result;
  int32_t units = 0;

  const Tensor& domain() const { return cell.domain(); }
  NMT_HOST_DEVICE auto row(int64_t r) const {
    return [compute = cell.row(r), narrow = result.row(r), n = units, end = result.in.cols](int u) {
      compute(u);
      for (int c = u; c < end; c += n) narrow(c);
    };
  }
};

template <class Run, class Cell>
void run_cell(const Run& run, const Cell& cell, const Narrow& result) {
  if (!result.out) return run(cell);
  run(Narrowing<Cell>{cell, result, static_cast<int32_t>(cell.domain().cols)});
}

// Which rows of a time-major tensor the recurrence visits, and in what order.
struct RecurrentSteps {
  int64_t batch = 0;
  int64_t count = 0;
  int64_t first_time = 0;  // of row 0
  bool reverse = false;

  int64_t position(int64_t step) const { return reverse ? count - 1 - step : step; }
  Tensor at(const Tensor& sequence, int64_t step) const {
    return sequence.slice_rows(position(step) * batch, batch);
  }
};

}  // namespace nmt
