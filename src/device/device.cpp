#include "src/device/device.h"

#include <cmath>

#include "src/device/backend.h"

namespace nmt {

Device::Device(int index, DeviceSpec spec, std::unique_ptr<Backend> backend)
    : index_(index),
      spec_(std::move(spec)),
      backend_(std::move(backend)),
      pool_(*this, spec_.memory_limit) {}

Device::~Device() { pool_.release_workspace(); }

DeviceSpec host_of(const std::vector<DeviceSpec>& specs) {
  const DeviceSpec& first = specs.front();
  const double bandwidth = first.is_gpu()
                               ? first.speeds.host_memory_bandwidth
                               : first.speeds.memory_bandwidth * first.host_threads / first.threads;
  // An update is bound by the memory alone.
  return {.memory_limit = first.host_memory,
          .memory_available = first.host_memory,
          .threads = first.host_threads,
          .precision = first.precision,
          .speeds = {.flops = INFINITY,
                     .vector_flops = INFINITY,
                     .memory_bandwidth = bandwidth,
                     .factor_bandwidth = INFINITY,
                     .launch_seconds = 2e-6},
          .is_host = true};
}

Devices dry_devices(const std::vector<DeviceSpec>& specs) {
  Devices devices;
  for (const DeviceSpec& spec : specs) {
    devices.push_back(std::make_unique<Device>(devices.size(), spec, nullptr));
  }
  return devices;
}

}  // namespace nmt
