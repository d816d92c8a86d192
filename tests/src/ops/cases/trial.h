// Makes operands, runs one operation on a device and in the reference, and compares all of memory.
// Every operand is a view with NaN around it, so a stray read or write shows too.
#pragma once

#include <functional>

#include "src/program/executor.h"
#include "tests/src/ops/cases/reference.h"

namespace nmt {

class Trial {
 public:
  Trial(const DeviceSpec& spec, bool strided);

  Tensor filled(int64_t rows, int64_t cols, const std::function<double(int64_t, int64_t)>& value,
                DataType type = DataType::kFloat32);
  Tensor between(double low, double high, int64_t rows, int64_t cols);
  Tensor input(int64_t rows, int64_t cols) { return between(-1, 1, rows, cols); }
  Tensor output(int64_t rows, int64_t cols, DataType type = DataType::kFloat32);  // NaN at first
  Tensor ids(int64_t count, const std::function<int64_t(int64_t)>& id);
  double random();  // in [0, 1)

  // As decoding does, even on a bf16 device. It holds for one check.
  void keep_factors_wide() { program_.narrow = false; }

  // Uses up the operands made so far.
  void check(Operation operation);

 private:
  Devices devices_;
  Executor executor_;
  bool strided_;
  Program program_;
  std::vector<Tensor> buffers_;
  Shadow shadow_;
  uint64_t draws_ = 0;
};

}  // namespace nmt
