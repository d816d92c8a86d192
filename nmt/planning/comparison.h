// One report, or a table to choose a rental from.
#pragma once

#include "nmt/planning/planning.h"

namespace nmt {

struct Hardware {
  std::string name;  // as it was given
  std::vector<DeviceSpec> devices;
};

// The result's figures, and any trace, are those of the fastest. Throws OutOfMemory if none fits.
PlanResult plan_on(const std::vector<Hardware>& candidates, const Workload& workload,
                   const PlanRequest& request, const std::optional<Path>& trace);

}  // namespace nmt
