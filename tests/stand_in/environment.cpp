// Sets up the stand-in GPUs of nmt_train_stand_in, which is the program's own main() linked to
// them.
//
//   STAND_IN_GPUS=N             how many there are
//   STAND_IN_MISSING=LIBRARY    cannot be loaded, as in NCCL
//   STAND_IN_FAIL='FUNCTION N'  fails once, after N calls have succeeded
//   STAND_IN_WRONG_SUMS=1       collectives corrupt their results
//   STAND_IN_CUT=N              NCCL's links to other processes break at the Nth collective
//   STAND_IN_CALLS=FILE         at the exit, gets a line 'FUNCTION N' for each that was called
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/stand_in/stand_in.h"

namespace nmt::stand_in {
namespace {

std::istringstream variable(const char* name) {
  const char* value = std::getenv(name);
  return std::istringstream(value ? value : "");
}

const struct Environment {
  Environment() {
    Options options;
    variable("STAND_IN_GPUS") >> options.gpus;
    variable("STAND_IN_MISSING") >> options.missing_library;
    variable("STAND_IN_WRONG_SUMS") >> options.corrupt_collectives;
    variable("STAND_IN_CUT") >> options.cut_nccl_at;
    reset(options);
    std::string function;
    int skipped = 0;
    if (variable("STAND_IN_FAIL") >> function >> skipped) fail_call(function, skipped);
  }

  ~Environment() {
    std::ofstream file(variable("STAND_IN_CALLS").str());
    for (const auto& [function, count] : calls()) file << function << ' ' << count << '\n';
  }
} kEnvironment;

}  // namespace
}  // namespace nmt::stand_in
