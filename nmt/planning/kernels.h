// Choosing a plan's kernels: cuDNN or the fused ones, and graphs or plain launches.
#pragma once

#include "nmt/planning/planning.h"

namespace nmt {

// What layouts are searched with, and what every rival is compared with: no cuDNN, and no graphs.
Kernels plain_kernels(const Workload& workload, const std::vector<DeviceSpec>& devices);

// Lists the kernels that a plain placement could have, tries them, and picks the fastest of those
// that keep most of `wanted`. One that does not fit, fails or gets other results loses. Without a
// trial it picks the one that takes most memory, so that a dry run covers whichever wins.
Placement choose_kernels(const Placement& plain, const KernelOptions& wanted,
                         const TrialRunner& trial);

}  // namespace nmt
