// The defaults that a new run takes from its corpus. They never depend on the hardware, and its
// checkpoints keep them as if they had been given.
#pragma once

#include "nmt/config.h"

namespace nmt {

// For a run that starts from random weights, on a corpus of that many pairs.
void choose_defaults(JobConfig& config, size_t pairs);

}  // namespace nmt
