// Known numbers sent over every link at start-up. A link that is advertised but broken hangs or
// corrupts, and it is better to learn that before step 1.
#pragma once

#include "src/exchange/exchange.h"
#include "src/program/executor.h"

namespace nmt {

// Copies between each pair of GPUs. If peer access corrupts them, it warns and turns that off.
void try_copies(std::vector<DeviceSpec>& specs);

// Returns where each device's sums will be. A lone replica has nothing to try.
std::vector<std::span<const float>> record_trial(Program& program, const Exchange& exchange);

// Every process calls this together. Throws Error on wrong sums.
void try_exchange(const Exchange& exchange, Executor& executor);

}  // namespace nmt
