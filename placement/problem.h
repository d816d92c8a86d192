// A placement problem, as the planner sees it. The planner holds no model of the step: it proposes
// plans from a few figures for each layer, and asks for a dry run of the real step to judge them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "placement/plan.h"
#include "src/device/spec.h"

namespace nmt {

// What some part of the model asks of its device.
struct Load {
  std::string name;
  int64_t parameters = 0;
  double seconds = 0;            // of a step on the first device, without its correction
  int64_t activation_bytes = 0;  // kept for the backward pass, for each of Problem::sentences
  int units = 0;                 // by which it can be divided; 0: it cannot
  int64_t frozen = 0;            // of its parameters
  double resident = 1;           // the share of its divided bytes that is not on the host
};

// What one parameter takes, with its gradient and the optimiser's state.
struct ParameterBytes {
  int in_each_replica = 0;
  int divided = 0;  // among the replicas
};

struct Problem {
  std::vector<DeviceSpec> devices;  // of one process
  Cluster cluster;
  std::optional<AllReduce> all_reduce;   // if the user chose
  Kernels kernels;                       // of every plan that is proposed
  std::set<std::string> offloaded;       // likewise
  std::vector<std::string> layer_names;  // all, the vocabulary's too
  std::vector<Load> layers;  // all but the vocabulary's, in the order of the forward pass
  Load vocabulary;           // the embeddings and the softmax together
  int source_vocabulary = 0;
  int target_vocabulary = 0;
  bool joint_vocabulary = false;  // One table serves both sides.
  int sentences = 1;              // the most in a batch
  int steps = 1;                  // of a typical batch
  int longest = 1;                // the most steps of any batch
  bool training = true;
  ParameterBytes parameter_bytes, frozen_bytes;

  // Dry runs: the time of a typical step, and the most that each device in use would ever hold.
  std::function<double(const Plan&)> step_seconds;
  std::function<std::vector<int64_t>(const Plan&)> peak_bytes;
  // How many tasks the dry runs have scheduled so far. Effort is counted in these rather than in
  // seconds, so that the same problem always gets the same plan.
  std::function<int64_t()> effort_spent;

  // Of its weights, gradients and optimiser state, in each of so many replicas.
  double state_bytes(const Load& load, int replicas) const {
    const int owners = all_reduce == AllReduce::kCentral ? 1 : replicas * cluster.processes;
    const auto of = [&](int64_t count, ParameterBytes each) {
      return static_cast<double>(count) *
             (each.in_each_replica + load.resident * each.divided / owners);
    };
    return of(load.parameters - load.frozen, parameter_bytes) + of(load.frozen, frozen_bytes);
  }
};

// The most that a device's pool may hold under a plan: NCCL takes memory of its own beside it.
inline int64_t usable_bytes(const DeviceSpec& device, AllReduce all_reduce) {
  constexpr int64_t kNcclBytes = int64_t{1536} << 20;  // reports range from 0.5 to 1.6 GB
  const int64_t beside = all_reduce == AllReduce::kNccl ? kNcclBytes : 0;
  return std::max<int64_t>(0, std::min(device.memory_limit, device.memory_available - beside));
}

}  // namespace nmt
