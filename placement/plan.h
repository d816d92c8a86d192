// A plan says where everything runs. It is a plain value, and one device is just the simplest plan.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "src/base/range.h"

namespace nmt {

// The rows of the embeddings and of the softmax that one device holds.
struct VocabularyShard {
  int device = 0;
  Range source;
  Range target;

  bool operator==(const VocabularyShard&) const = default;
};

// How replicas combine their gradients; see placement/all_reduce.h.
enum class AllReduce : uint8_t { kCopy, kNccl, kMpi, kHierarchical, kCentral };

// Tokens whose logits exist at once. Each block reads the softmax weight and its gradient again.
constexpr int kSmallestSoftmaxBlock = 512;
constexpr int kLargestSoftmaxBlock = 1 << 16;
constexpr int kMostMicroBatches = 1 << 16;

// How the devices run a step. These change its speed, and its result by rounding alone.
struct Kernels {
  bool cudnn = false;   // for LSTM layers in one shard and one time chunk; the others are fused
  bool graphs = false;  // Steps whose shape has come before are replayed as CUDA graphs.
  bool padded = false;  // Training batches are padded further, so that their shapes repeat.
  bool paired = false;  // The fused directions of encoder.0 share their launches.
  bool packed = false;  // A CPU that decodes holds its weights in the layouts of its kernels.

  bool operator==(const Kernels&) const = default;
};

// A process's replica r runs on its devices r * group_size onward; any after the last replica's are
// idle. All replicas are laid out alike, so the device numbers here count from a group's start.
struct Plan {
  int processes = 1;
  int replicas = 1;  // in each process
  int group_size = 1;
  std::map<std::string, std::vector<int>> layers;  // by name: the device of each of its shards
  std::vector<VocabularyShard> shards;
  int micro_batches = 1;                      // into which each replica cuts its sentences
  int time_chunks = 1;                        // into which a micro-batch's time steps are cut
  int softmax_block = kSmallestSoftmaxBlock;  // in training
  AllReduce all_reduce = AllReduce::kCopy;
  bool overlap = true;  // of micro-batches, and the exchange, which saves time and takes memory
  Kernels kernels;
  std::set<std::string> offloaded;  // layers whose master weights and optimiser are on the host

  int all_replicas() const { return processes * replicas; }
  int devices_used() const { return replicas * group_size; }  // in each process
  int layer_shards() const {
    size_t most = 1;
    for (const auto& [name, devices] : layers) most = std::max(most, devices.size());
    return static_cast<int>(most);
  }
  bool operator==(const Plan&) const = default;
};

// The units of each shard of a recurrent layer. Where there are plenty, they start on multiples of
// 8, which keeps rows aligned for tensor cores.
inline std::vector<Range> shard_units(int64_t units, int64_t shards) {
  const int64_t grain = units >= 64 * shards ? 8 : 1;
  std::vector<Range> all(shards);
  for (int64_t k = 0; k < shards; ++k) {
    const Range grains = Range{0, divide_up(units, grain)}.part(k, shards);
    all[k] = {grain * grains.begin, std::min(grain * grains.end, units)};
  }
  return all;
}

// Enough to fill a pipeline.
inline int micro_batches_in_flight(int group_size, bool overlap) {
  return overlap && group_size > 1 ? group_size + 1 : 1;
}

struct Shape {
  int replicas = 1;
  int group_size = 1;
  int layer_shards = 1;  // of each recurrent layer

  auto operator<=>(const Shape&) const = default;
};

// What the user fixed. Zero leaves the choice to the planner.
struct LayoutOptions {
  int replicas = 0;  // in all processes
  int vocab_shards = 0;
  int micro_batches = 0;
  int time_chunks = 0;
  int layer_shards = 0;

  bool operator==(const LayoutOptions&) const = default;
};

}  // namespace nmt
