// A few real steps, by which a plan's kernels prove themselves on the card.
#pragma once

#include "nmt/planning/planning.h"

namespace nmt {

// Trains on the typical batch at the job's real size and layout, but with its collectives muted: a
// failure then stays in this process, and NCCL is not started. Failures are returned, not thrown.
TrialResult run_trial(const Placement& placement);

}  // namespace nmt
