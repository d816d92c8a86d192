#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/device/pool.h"
#include "src/device/spec.h"

namespace nmt {

class Backend;

// One of a job's devices. A dry one has no back end: it keeps accounts of memory and can have
// programs recorded and scheduled for it, but never runs them.
class Device {
 public:
  Device(int index, DeviceSpec spec, std::unique_ptr<Backend> backend);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  int index() const { return index_; }  // in the job's list of devices
  const DeviceSpec& spec() const { return spec_; }
  std::string name() const { return spec_.name(); }
  DataType storage_type() const { return nmt::storage_type(spec_.precision); }
  bool dry() const { return !backend_; }
  Backend& backend() const { return *backend_; }
  Pool& pool() { return pool_; }

 private:
  int index_;
  DeviceSpec spec_;
  std::unique_ptr<Backend> backend_;
  Pool pool_;
};

using Devices = std::vector<std::unique_ptr<Device>>;

// The CPU device that keeps and updates the optimiser's state for these.
DeviceSpec host_of(const std::vector<DeviceSpec>& specs);

Devices dry_devices(const std::vector<DeviceSpec>& specs);

}  // namespace nmt
