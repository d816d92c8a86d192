#include <cstring>

#include "src/cpu/kernels/elementwise.h"
#include "src/cpu/kernels/kernels.h"
#include "src/cpu/products/int8.h"
#include "src/cpu/products/products.h"

namespace nmt::cpu {
namespace {

using cpu::run;

template <Elementwise Op>
void run(const Op& op, ThreadPool& pool) {
  if constexpr (std::is_same_v<Op, GatherRows>) {
    if (op.in.layout == WeightLayout::kInt8Rows) return gather_int8_rows(op, pool);
  }
  const Tensor domain = op.domain();
  const auto run_as = [&]<class T>(T) {
    // Threads share out elements rather than rows, since an optimiser step is one long row.
    parallel_for(pool, domain.size(), 1, [&op, cols = domain.cols](Range elements) {
      for (int64_t row = elements.begin / cols; row * cols < elements.end; ++row) {
        const Range columns{elements.begin - row * cols, elements.end - row * cols};
        op.template row<T>(row, ColumnLoop(columns.intersect({0, cols})));
      }
    });
  };
  // The host updates the weights of GPUs, which may be in fp16.
  if constexpr (std::is_same_v<Op, AdamUpdate> || std::is_same_v<Op, SgdUpdate>) {
    with_type(domain.type, run_as);
  } else {
    with_cpu_type(domain.type, run_as);
  }
}

template <Rowwise Op>
void run(const Op& op, ThreadPool& pool) {
  const Tensor domain = op.row_domain();
  with_cpu_type(domain.type, [&]<class T>(T) {
    for_each_row(pool, domain, [&](int64_t row) {
      op.template row<T>(row, ColumnLoop({0, domain.cols}));
    });
  });
}

template <Unrolled Op>
void run(const Op& op, ThreadPool& pool) {
  RepeatedProduct product(op.steps.count - (op.continues() ? 0 : 1), pool);
  unroll(op, [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Matmul>) {
      product.run(part);
    } else {
      run(part, pool);
    }
  });
}

template <Unrolled Op>
void run(const Paired<Op>& op, ThreadPool& pool) {
  run(op.first, pool);
  run(op.second, pool);
}

void run(const LibraryLstm&, ThreadPool&) { throw Error("a CPU device has no LSTM library"); }
void run(const Upload& op, ThreadPool&) { std::memcpy(op.out.data(), op.host, op.out.bytes()); }
void run(const Download& op, ThreadPool&) { std::memcpy(op.host, op.in.data(), op.in.bytes()); }

void run(const Copy& op, ThreadPool& pool) {
  const int64_t element = size_of(op.out.type);
  if (op.out.contiguous() && op.in.contiguous()) {
    return parallel_for(pool, op.out.size(), 1, [&](Range part) {
      std::memcpy(op.out.data() + part.begin * element, op.in.data() + part.begin * element,
                  part.size() * element);
    });
  }
  for_each_row(pool, op.out, [&](int64_t row) {
    std::memcpy(op.out.data() + row * op.out.stride * element,
                op.in.data() + row * op.in.stride * element, op.out.cols * element);
  });
}

}  // namespace

void dispatch(const Operation& operation, ThreadPool& pool) {
  const KernelMode mode;
  std::visit(
      [&]<class Op>(const Op& op) {
        if constexpr (!std::is_same_v<Op, Collective>) run(op, pool);
      },
      operation);
}

}  // namespace nmt::cpu
