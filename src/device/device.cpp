#include "src/device/device.h"

#include "src/cpu/cpu.h"
#include "src/cuda/cuda.h"
#include "src/device/backend.h"

namespace nmt {
namespace {

std::unique_ptr<Backend> open_backend(const DeviceSpec& spec, const std::vector<DeviceSpec>& job) {
  switch (spec.kind) {
    case DeviceKind::kCpu:
      return cpu::open(spec);
    case DeviceKind::kCuda:
      return cuda::open(spec, job);
  }
  __builtin_unreachable();
}

}  // namespace

Device::Device(int index, DeviceSpec spec, std::unique_ptr<Backend> backend)
    : index_(index),
      spec_(std::move(spec)),
      backend_(std::move(backend)),
      pool_(*this, spec_.memory_limit) {}

Device::~Device() { pool_.release_workspace(); }

Devices open_devices(const std::vector<DeviceSpec>& specs) {
  Devices devices;
  for (const DeviceSpec& spec : specs) {
    devices.push_back(std::make_unique<Device>(devices.size(), spec, open_backend(spec, specs)));
  }
  return devices;
}

Devices dry_devices(const std::vector<DeviceSpec>& specs) {
  Devices devices;
  for (const DeviceSpec& spec : specs) {
    devices.push_back(std::make_unique<Device>(devices.size(), spec, nullptr));
  }
  return devices;
}

}  // namespace nmt
