#include "nmt/engine/devices.h"

#include <fmt/ranges.h>

#include <iterator>
#include <sstream>

#include "nmt/io/names.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/units.h"
#include "src/cpu/host.h"
#include "src/cpu/threads/instructions.h"
#include "src/cuda/cuda.h"
#include "src/device/lstm_library.h"
#include "src/exchange/trials.h"

namespace nmt {
namespace {

// The gates and both states are kept for the backward pass, which needs room for their gradients.
// The scratch also holds a copy of the weights.
class EstimatedCudnn final : public LstmLibrary {
 public:
  explicit EstimatedCudnn(Precision precision) : type_(storage_type(precision)) {}

  LstmSizes sizes(const LstmShape& shape) const override {
    const int64_t gates = 4 * shape.units;
    const int64_t sequence = shape.steps * shape.batch * shape.units * size_of(type_);
    const int64_t weights = gates * (shape.inputs + shape.units + 1);
    return {.weights = weights,
            .weight_hh = gates * shape.inputs,
            .bias = gates * (shape.inputs + shape.units),
            .reserve_bytes = 6 * sequence,
            .scratch_bytes = weights * size_of(type_) + 8 * sequence + 16 * kMiB};
  }

 private:
  DataType type_;
};

std::vector<DeviceSpec> ready(const DeviceOptions& wanted, bool leads) {
  std::vector<DeviceSpec> devices = select_devices(wanted);
  if (!devices.front().is_gpu() && wanted.precision == Precision::kBf16 &&
      !cpu::instructions().bf16 && leads) {
    inform(
        "note: this CPU has neither AVX512-BF16 nor AMX, so bf16 rounds as usual but is slower "
        "than fp32");
  }
  try_copies(devices);
  return devices;
}

}  // namespace

DeviceOptions device_options(const DeviceConfig& config) {
  return {.devices = *config.devices,
          .threads = config.threads.value_or(0),
          .precision = from_name<Precision>(*config.precision),
          .memory_limits = config.memory_limit.value_or(std::vector<int64_t>()),
          .memory_fraction = *config.gpu_memory_fraction,
          .peer_access = *config.peer_access};
}

std::vector<DeviceSpec> ready_devices(const DeviceConfig& config,
                                      const mpi::Membership& membership) {
  DeviceOptions wanted = device_options(config);
  wanted.local_index = membership.local_index;
  wanted.local_count = membership.local_count;
  if (membership.cluster.processes > 1) {
    std::string visible;
    for (const cuda::Gpu& gpu : cuda::survey().gpus) visible += gpu.uuid;
    for (const std::string& theirs : mpi::others_on_host(visible))
      wanted.gpus_divided |= theirs != visible;
    const std::string cpus = fmt::to_string(fmt::join(cpu::allowed_cpus(), " "));
    for (const std::string& theirs : mpi::others_on_host(cpus)) {
      std::istringstream numbers(theirs);
      wanted.others_cpus.emplace_back(std::istream_iterator<int>(numbers),
                                      std::istream_iterator<int>());
    }
  }
  return ready(wanted, /*leads=*/membership.cluster.process == 0);
}

void use_fewest_devices(const DeviceConfig& config,
                        const std::function<void(const std::vector<DeviceSpec>&)>& use) {
  DeviceOptions wanted = device_options(config);
  if (wanted.devices == "auto" && wanted.memory_limits.size() <= 1) wanted.most_gpus = 1;
  for (;; wanted.most_gpus *= 2) {
    const std::vector<DeviceSpec> devices = ready(wanted, /*leads=*/true);
    try {
      return use(devices);
    } catch (const OutOfMemory&) {
      if (!devices.front().is_gpu() || wanted.most_gpus >= std::ssize(cuda::survey().gpus)) throw;
    }
  }
}

std::vector<DeviceSpec> with_cudnn(std::vector<DeviceSpec> devices, LstmKernel kernel) {
  if (!devices.front().is_gpu() || kernel == LstmKernel::kFused) return devices;
  try {
    std::vector<DeviceSpec> equipped = devices;
    for (DeviceSpec& device : equipped) {
      device.lstm_library = device.described ? std::make_shared<EstimatedCudnn>(device.precision)
                                             : cuda::open_cudnn(device);
    }
    return equipped;
  } catch (const Error& error) {
    warn("the LSTMs use the fused kernels instead of cuDNN: {}", error.what());
    return devices;
  }
}

}  // namespace nmt
