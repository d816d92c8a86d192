// Which layers' optimiser to keep on the host. The planner searches layouts for each choice.
#pragma once

#include "nmt/planning/workload.h"
#include "placement/planner.h"

namespace nmt {

struct OffloadChoice {
  std::set<std::string> layers;
  int64_t state_bytes = 0;  // of those layers, in one process
  int64_t host_bytes = 0;   // with the pinned buffers; no plan takes more
};

// Those that --offload allows, each within the next, whatever the host's memory. Under auto the
// first is empty.
std::vector<OffloadChoice> offload_choices(const Workload& workload,
                                           const std::vector<DeviceSpec>& devices);
// Those of them that the host has room for.
std::vector<OffloadChoice> possible_offloads(const Workload& workload,
                                             const std::vector<DeviceSpec>& devices);

// `problem` is of that workload, and offloads nothing.
Problem with_offload(Problem problem, const Workload& workload, const OffloadChoice& choice);

// As find_fit and search_plans, over the possible choices too.
bool can_fit(const Workload& workload, const Problem& problem, const LayoutOptions& fixed,
             int64_t effort);
std::vector<PlanEstimate> search_with_offload(const Workload& workload, const Problem& problem,
                                              const LayoutOptions& fixed, int64_t effort);
// The same for only one choice, which is not to offload if that fits.
std::vector<PlanEstimate> search_briefly(const Workload& workload, const Problem& problem,
                                         const LayoutOptions& fixed, int64_t effort);

}  // namespace nmt
