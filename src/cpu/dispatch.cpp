#include <cstring>
#include <utility>

#include "src/base/errors.h"
#include "src/cpu/elementwise.h"
#include "src/cpu/host.h"
#include "src/cpu/kernels.h"
#include "src/cpu/loops.h"
#include "src/cpu/matmul_primitive.h"
#include "src/cpu/packed_factor.h"
#include "src/cpu/packed_weight.h"

namespace nmt::cpu {
namespace {

using cpu::run;

template <Elementwise Op>
void run(const Op& op) {
  const Tensor domain = op.domain();
  with_cpu_type(domain.type, [&]<class T>(T) {
    // Threads share out elements rather than rows, since an optimiser step is one long row.
    parallel_for(domain.size(), 1, [&op, cols = domain.cols](Range elements) {
      for (int64_t row = elements.begin / cols; row * cols < elements.end; ++row) {
        const Range columns{elements.begin - row * cols, elements.end - row * cols};
        op.template row<T>(row, ColumnLoop(columns.intersect({0, cols})));
      }
    });
  });
}

void unroll_with(const Unrolled auto& op, const auto& multiply) {
  unroll(op, [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Matmul>) {
      multiply(part);
    } else {
      run(part);
    }
  });
}

// The first product packs the weights, and all read them so.
void unroll_packing(const Unrolled auto& op, auto& weights) {
  bool packed = false;
  unroll_with(op, [&](const Matmul& product) {
    if (!std::exchange(packed, true)) weights.pack(product);
    weights.multiply(product);
  });
}

template <Unrolled Op>
void run(const Op& op) {
  const int64_t products = op.steps.count - (op.continues() ? 0 : 1);
  if (products >= 2 && op.weight_hh.size() <= PackedFactor::kMostElements) {
    thread_local PackedFactor in_fp32;
    thread_local MatmulPrimitive in_bf16;
    if (op.weight_hh.type == DataType::kFloat32) return unroll_packing(op, in_fp32);
    if (has_bf16()) return unroll_packing(op, in_bf16);
  }
  unroll_with(op, [](const Matmul& product) { run(product); });
}

template <Unrolled Op>
void run(const Paired<Op>& op) {
  run(op.first);
  run(op.second);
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

void dispatch(const Operation& operation, PackedWeights& packed) {
  std::visit(
      [&]<class Op>(const Op& op) {
        if constexpr (std::is_same_v<Op, Matmul>) {
          if (packed.multiply(op)) return;
        } else if constexpr (Unrolled<Op>) {
          if (const PackedWeight* weight = packed.find(op.weight_hh))
            return unroll_with(op, [&](const Matmul& product) { weight->multiply(product); });
        }
        if constexpr (std::is_same_v<Op, TopK>) {
          run(op, packed);
        } else if constexpr (!std::is_same_v<Op, Collective>) {
          run(op);
        }
      },
      operation);
}

}  // namespace nmt::cpu
