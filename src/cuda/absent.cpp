// Stands in for the CUDA back end in a build without the toolkit.
#include "src/base/errors.h"
#include "src/cuda/cuda.h"
#include "src/device/backend.h"

namespace nmt::cuda {

constexpr const char* kReason =
    "this build has no CUDA support; install the CUDA toolkit and build again in a new folder";

Survey survey() { return {.why_none = kReason}; }

void load_cublas() { throw Error("{}", kReason); }

int64_t free_memory(int) { throw Error("{}", kReason); }

std::unique_ptr<Backend> open(const DeviceSpec&, const std::vector<DeviceSpec>&) {
  throw Error("{}", kReason);
}

std::unique_ptr<Communicator> open_nccl(const NcclRanks&) { throw Error("{}", kReason); }

std::shared_ptr<const LstmLibrary> open_cudnn(const DeviceSpec&) { throw Error("{}", kReason); }

}  // namespace nmt::cuda
