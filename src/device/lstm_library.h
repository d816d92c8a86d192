// A vendor's library that runs an LSTM over whole sequences; see LibraryLstm in src/ops/lstm.h.
#pragma once

#include "src/device/tensor.h"

namespace nmt {

struct LstmShape {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t inputs = 0;
  int64_t units = 0;
};

// The memory that the library asks for. It comes from the pool like any other. Weights,
// sequences and their gradients have the device's storage type.
struct LstmSizes {
  int64_t weights = 0;  // elements, and where each tensor starts among them:
  int64_t weight_ih = 0;
  int64_t weight_hh = 0;
  int64_t bias = 0;
  int64_t reserve_bytes = 0;
  int64_t scratch_bytes = 0;
};

class LstmLibrary {
 public:
  virtual ~LstmLibrary() = default;
  // It touches no stream, so it may be asked while a program runs.
  virtual LstmSizes sizes(const LstmShape& shape) const = 0;
};

}  // namespace nmt
