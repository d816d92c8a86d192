#include "src/device/backend.h"

#include <cstdlib>

#include "src/base/errors.h"
#include "src/cuda/cuda.h"
#include "src/cuda/graph.h"
#include "src/cuda/runtime.h"
#include "src/cuda/stream.h"

namespace nmt::cuda {
namespace {

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(DeviceSpec spec) : spec_(std::move(spec)) {}

  std::byte* allocate(int64_t bytes) override {
    try {
      return allocate_on_gpu(spec_.ordinal, bytes).release();
    } catch (const OutOfMemory&) {
      return nullptr;
    }
  }
  void release(std::byte* address, int64_t) noexcept override {
    DeviceMemory::deleter_type{spec_.ordinal}(address);
  }
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    return cuda::allocate_pinned(spec_.ordinal, bytes);
  }
  std::unique_ptr<Stream> make_stream(Lane lane) override {
    return std::make_unique<GpuStream>(spec_, lane);
  }
  std::unique_ptr<Event> make_event(bool timed) override {
    return std::make_unique<GpuEvent>(spec_.ordinal, timed);
  }
  std::unique_ptr<GraphCapturer> make_capturer() override {
    return cuda::make_capturer(spec_.ordinal);
  }

 private:
  DeviceSpec spec_;
};

bool can_reach(int ordinal, int peer) {
  int answer = 0;
  return peer != ordinal && cudaDeviceCanAccessPeer(&answer, ordinal, peer) == cudaSuccess &&
         answer != 0;
}

std::string why_no_gpus(cudaError_t status) {
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return "the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  }
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver supports CUDA {}.{} but this build needs {}; update the driver, or "
        "build with an older toolkit",
        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  return fmt::format("CUDA could not start: {}; check nvidia-smi", cudaGetErrorString(status));
}

}  // namespace

Survey survey() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) return {.why_none = why_no_gpus(status)};
  Survey found;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    if (const cudaError_t failure = cudaGetDeviceProperties(&properties, ordinal)) {
      return {.why_none = why_no_gpus(failure)};
    }
    Gpu gpu{.model = properties.name,
            .memory = static_cast<int64_t>(properties.totalGlobalMem),
            .capability = properties.major * 10 + properties.minor,
            .uuid = {properties.uuid.bytes, sizeof properties.uuid.bytes}};
    for (int peer = 0; peer < count; ++peer) {
      if (can_reach(ordinal, peer)) gpu.peers.push_back(peer);
    }
    found.gpus.push_back(std::move(gpu));
  }
  return found;
}

int64_t free_memory(int ordinal) {
  use_gpu(ordinal);
  size_t available = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "report its free memory");
  return static_cast<int64_t>(available);
}

std::unique_ptr<Backend> open(const DeviceSpec& spec, const std::vector<DeviceSpec>& job) {
  use_gpu(spec.ordinal);
  if (!spec.peer_access)
    setenv("NCCL_P2P_DISABLE", "1", /*replace=*/0);  // Or NCCL turns it back on.
  for (const DeviceSpec& other : job) {
    if (other.is_host || !can_reach(spec.ordinal, other.ordinal)) continue;
    const cudaError_t status = spec.peer_access ? cudaDeviceEnablePeerAccess(other.ordinal, 0)
                                                : cudaDeviceDisablePeerAccess(other.ordinal);
    if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorPeerAccessNotEnabled ||
        status == cudaErrorTooManyPeers) {
      cudaGetLastError();  // Copies work all the same.
    } else {
      check(status, "set peer access");
    }
  }
  return std::make_unique<GpuBackend>(spec);
}

}  // namespace nmt::cuda
