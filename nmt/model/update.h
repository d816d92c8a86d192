#pragma once

#include "nmt/model/model.h"
#include "src/exchange/exchange.h"

namespace nmt {

// Sums the replicas' gradients, lets each replica clip and update its own share of the weights,
// and hands the new weights round in their storage type (ZeRO-1). For offloaded layers, the host
// does a replica's update (ZeRO-Offload). Returns the squared norm of the gradients as they were,
// with the loss scale, as [1, 1].
Tensor record_update(Program& program, const Model& model, const Exchanges& exchanges,
                     const StepSettings& settings, float loss_scale);

}  // namespace nmt
