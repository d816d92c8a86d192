// From a config to devices that are ready to use.
#pragma once

#include <functional>

#include "nmt/config.h"
#include "src/backends/selection.h"
#include "src/mpi/processes.h"

namespace nmt {

DeviceOptions device_options(const DeviceConfig& config);

// This process's devices, with their links tried.
std::vector<DeviceSpec> ready_devices(const DeviceConfig& config,
                                      const mpi::Membership& membership = {});

// Calls `use` with the devices. Of the GPUs that `auto` could take it gives one, and then twice as
// many for as long as that throws OutOfMemory.
void use_fewest_devices(const DeviceConfig& config,
                        const std::function<void(const std::vector<DeviceSpec>&)>& use);

// Gives GPUs cuDNN to train with, unless `kernel` is kFused, or it cannot be loaded. Described GPUs
// get an estimate of its memory instead.
std::vector<DeviceSpec> with_cudnn(std::vector<DeviceSpec> devices, LstmKernel kernel);

}  // namespace nmt
