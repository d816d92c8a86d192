// The operation cases reach all of the primitive's uses only on a CPU with AMX. In fp32 its
// layouts, sums and packing can be tried on any.
#include "src/cpu/products/bf16.h"

#include <gtest/gtest.h>

#include "tests/src/cpu/strided.h"

namespace nmt {
namespace {

TEST(Bf16Product, AgreesWithThePlainProductPackedOrNot) {
  if (!cpu::instructions().onednn) GTEST_SKIP() << "this CPU's products do not use oneDNN";
  for (const auto [rows, cols, depth] :
       {std::array{1, 1, 1}, {1, 17, 5}, {17, 1, 5}, {7, 13, 1}, {37, 67, 300}}) {
    for (int flags = 0; flags < 32; ++flags) {
      const bool across = flags & 1, down = flags & 2, accumulate = flags & 4, packed = flags & 8;
      const Storage storage{.gap = flags & 16 ? 3 : 0};
      const Strided left(across ? depth : rows, across ? rows : depth, whole(1), storage);
      const Strided right(down ? cols : depth, down ? depth : cols, whole(2), storage);
      const Strided expected(rows, cols, whole(3), storage), found(rows, cols, whole(3), storage);
      multiply({expected.view, left.view, right.view, across, down, accumulate});
      const Matmul op{found.view, left.view, right.view, across, down, accumulate};
      cpu::Arena arena;
      if (cpu::Scratch scratch(arena); packed) {
        cpu::Bf16Product(op, scratch).multiply(op, arena);
      } else {
        cpu::multiply_bf16(op, arena);
      }
      EXPECT_EQ(found.values, expected.values) << rows << " x " << cols << ", flags " << flags;
    }
  }
}

}  // namespace
}  // namespace nmt
