#include <cstring>
#include <utility>

#include "src/base/errors.h"
#include "src/cpu/kernels.h"
#include "src/cpu/loops.h"
#include "src/cpu/packed_factor.h"

namespace nmt::cpu {
namespace {

using cpu::run;

template <Elementwise Op>
void run(const Op& op) {
  const Tensor domain = op.domain();
  // Threads share out elements rather than rows, since an optimiser step is one long row.
  parallel_for(domain.size(), 1, [&op, cols = domain.cols](Range elements) {
    for (int64_t row = elements.begin / cols; row * cols < elements.end; ++row) {
      const auto element = op.row(row);
      const auto first = static_cast<int>(std::max<int64_t>(elements.begin - row * cols, 0));
      const auto end = static_cast<int>(std::min(elements.end - row * cols, cols));
#pragma omp simd
      for (int col = first; col < end; ++col) element(col);
    }
  });
}

template <Unrolled Op>
void run(const Op& op) {
  const int64_t products = op.steps.count - (op.continues() ? 0 : 1);
  if (products < 2 || op.weight_hh.size() > PackedFactor::kMostElements) {
    return op.unroll([](const auto& part) { run(part); });
  }
  thread_local PackedFactor weights;
  bool packed = false;
  op.unroll([&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Matmul>) {
      if (!std::exchange(packed, true)) weights.pack(part);
      weights.multiply(part);
    } else {
      run(part);
    }
  });
}

void run(const LibraryLstm&) { throw Error("a CPU device has no LSTM library"); }
void run(const Upload& op) { std::memcpy(op.out.data(), op.host, op.out.bytes()); }
void run(const Download& op) { std::memcpy(op.host, op.in.data(), op.in.bytes()); }

}  // namespace

void run(const Copy& op) {
  const bool whole = op.out.contiguous() && op.in.contiguous();
  const int64_t element = size_of(op.out.type);
  if (whole) {
    parallel_for(op.out.size(), 1, [&](Range part) {
      std::memcpy(op.out.data() + part.begin * element, op.in.data() + part.begin * element,
                  part.size() * element);
    });
    return;
  }
  parallel_for(op.out.rows, op.out.cols, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::memcpy(op.out.data() + row * op.out.stride * element,
                  op.in.data() + row * op.in.stride * element, op.out.cols * element);
    }
  });
}

void dispatch(const Operation& operation) {
  std::visit(
      []<class Op>(const Op& op) {
        if constexpr (!std::is_same_v<Op, Collective>) run(op);
      },
      operation);
}

}  // namespace nmt::cpu
