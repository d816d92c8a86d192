// The CPU back end. Each cpu:N has its own memory pool and its own threads.
#pragma once

#include <memory>

#include "src/device/spec.h"

namespace nmt {
class Backend;
}

namespace nmt::cpu {

// What the pools of a process's devices may take of its free memory. It needs the rest itself.
int64_t memory_for_pools(int64_t free_memory, int64_t devices, int64_t threads);

std::unique_ptr<Backend> open(const DeviceSpec& spec);

}  // namespace nmt::cpu
