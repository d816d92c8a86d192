// What a person could change about a job that fits, and what each change would give.
#pragma once

#include "nmt/planning/planning.h"

namespace nmt {

// By a short search, with the kernels that a report would show. Zero if the job does not fit, or if
// the layout options do not suit it. `effort_spent` grows by what the search took.
double predicted_speed(const Workload& workload, const std::vector<DeviceSpec>& devices,
                       const PlanRequest& request, int64_t& effort_spent);
double predicted_speed(const Placement& placement);  // in tokens a second

// The most that the model's embeddings could be tied, if they are not yet.
std::optional<Tying> further_tying(const ModelConfig& model, const AdviceContext& context);

// Those with the most tokens a second for each device come first.
std::vector<Change> try_changes(const Placement& placement, const PlanRequest& request);

}  // namespace nmt
