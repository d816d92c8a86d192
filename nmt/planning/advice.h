// What to tell someone about a job that fits. Every suggestion has been dry-run.
#pragma once

#include "nmt/planning/planning.h"

namespace nmt {

// Adds the changes and notes for a plan that the planner chose.
void advise(Placement& placement, const PlanRequest& request);

// What a lack of memory costs in micro-batches; empty if that is little.
std::string blame_memory(const Placement& placement);

// `auto` stays fp32 on CPUs, so that results are the same on all. This adds a note if the same plan
// is predicted to be much faster in bf16.
using Calibrate = std::function<std::vector<DeviceSpec>(std::vector<DeviceSpec>)>;
void suggest_bf16(Placement& placement, const Calibrate& calibrate);
void suggest_bf16(Placement& placement);  // with the measured speeds

// The most sentences of the planned lengths that this plan has room for, to within a few percent.
// It looks no further than `ceiling`.
int largest_batch(const Placement& placement, int ceiling);

}  // namespace nmt
