#include "src/ops/math.h"

#include <gtest/gtest.h>

namespace nmt {
namespace {

TEST(Math, ExpAndTanhAreAccurateAtEverySize) {
  for (uint32_t bits = bits_of(1e-20F); bits <= bits_of(87.0F); bits += 997) {
    for (const float x : {float_of(bits), -float_of(bits)}) {
      ASSERT_NEAR(math::exp(x) / std::exp(double{x}), 1, 4e-7) << x;
      ASSERT_NEAR(math::tanh(x) / std::tanh(double{x}), 1, 4e-7) << x;
    }
  }
}

TEST(Math, LargeArgumentsSaturateAndNotANumberStaysSo) {
  for (const float x : {100.0F, 1e30F, INFINITY}) {
    EXPECT_EQ(math::tanh(x), 1);
    EXPECT_EQ(math::tanh(-x), -1);
    EXPECT_EQ(math::sigmoid(x), 1);
    EXPECT_NEAR(math::sigmoid(-x), 0, 1e-37);
  }
  EXPECT_TRUE(std::isnan(math::exp(NAN)));
  EXPECT_TRUE(std::isnan(math::tanh(NAN)));
}

}  // namespace
}  // namespace nmt
