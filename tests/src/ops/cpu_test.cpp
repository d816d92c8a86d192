#include <gtest/gtest.h>

#include "src/backends/selection.h"
#include "tests/src/ops/cases/cases.h"
#include "tests/support/instructions.h"

namespace nmt {
namespace {

using CpuOperation = testing::TestWithParam<std::string>;

TEST_P(CpuOperation, AgreesWithTheReference) {
  for (const int threads : {1, 3, 4}) {
    SCOPED_TRACE(std::to_string(threads) + " threads");
    for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
      SCOPED_TRACE(name_of(precision));
      check_operation(
          GetParam(),
          select_devices({.devices = "cpu:0", .threads = threads, .precision = precision})[0]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuOperation, testing::ValuesIn(operation_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace nmt
