// From the user's device and memory options to the devices of a job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/base/units.h"
#include "src/device/device.h"

namespace nmt {

constexpr int kMaxDevices = 1024;

// What a GPU gives up outside the pool: to the context, and to cuBLAS, cuDNN and the kernels' code.
constexpr int64_t kGpuContextBytes = 550 * kMiB;
constexpr int64_t kGpuLibraryBytes = 512 * kMiB;
// What a process with GPUs takes of the host's memory outside any pool, mostly for those libraries.
constexpr int64_t kHostLibraryBytes = 2 * kGiB;

struct DeviceOptions {
  std::string devices = "auto";        // as in cpu:0-3 or cuda:0,cuda:2
  int most_gpus = kMaxDevices;         // that auto takes
  int threads = 0;                     // for this process; 0: one for each core
  std::optional<Precision> precision;  // absent: the fastest that every device has
  std::vector<int64_t> memory_limits;  // none, one for all, or one for each device
  double memory_fraction = 1;          // of what the hardware has
  bool peer_access = true;
  std::optional<int64_t> host_memory;  // of described hardware; absent: whatever is needed
  int local_index = 0;                 // of this process, among those that share the host
  int local_count = 1;
  bool gpus_divided = false;                  // by the launcher, which shows each process its own
  std::vector<std::vector<int>> others_cpus;  // of the other processes; if none, all have the same
};

// Throws InputError, with what is visible, if a named device is not there. The speeds are those of
// a typical device of the kind, until they are measured.
std::vector<DeviceSpec> select_devices(const DeviceOptions& options);

// All the specs are of one kind, but for the host, which comes last.
Devices open_devices(const std::vector<DeviceSpec>& specs);

// Throws InputError unless this is a list of devices, whether or not they are there.
void check_device_list(const std::string& list);

// Lowers each device's limit to what is available, and to what the user allows.
void apply_memory_limits(const std::vector<int64_t>& limits, std::vector<DeviceSpec>& devices);

}  // namespace nmt
