// The space that the planner searches. A layout is a plan less what follows from it.
#pragma once

#include <compare>
#include <optional>

#include "placement/all_reduce.h"
#include "placement/packing.h"

namespace nmt {

// What the shards' sizes are chosen to even out.
enum class ShardSizing : uint8_t { kTime, kRows, kMemory };

struct Layout {
  Shape shape;
  std::vector<int> layer_devices;  // by Problem::layers: that of the first shard
  std::vector<int> shard_devices;  // ascending
  ShardSizing sizing = ShardSizing::kTime;
  int micro_batches = 1;
  int time_chunks = 1;
  bool overlap = true;
  bool without_nccl = false;         // to have the memory that it would take
  std::vector<int64_t> other_bytes;  // by device: what a dry run found beyond memory_demand

  auto operator<=>(const Layout&) const = default;
};

constexpr int kFewDevices = 8;

// Throws InputError if `fixed` allows none.
std::vector<Shape> allowed_shapes(const Problem& problem, LayoutOptions fixed);

// Enough to give each micro-batch one sentence.
int most_micro_batches(const Problem& problem, Shape shape);

// Nothing if a device of the group would have no work.
std::optional<Plan> to_plan(const Problem& problem, const Layout& layout);

// In bytes: the parameters with their gradients and optimiser state, which no dry run is below;
// and those with an estimate of the activations. Neither looks at the layout's places.
Demand state_demand(const Problem& problem, const Layout& layout);
Demand memory_demand(const Problem& problem, const Layout& layout);

// The largest share of a device's limit that the plan's state_demand takes.
double state_fullness(const Problem& problem, const Layout& layout, const Plan& plan);

// The layout with the places that pack its memory_demand best.
Layout packed(const Problem& problem, Layout layout, const LayoutOptions& fixed);

// The layout with its shards sized to even out the peaks that a dry run of it found.
Layout corrected(const Problem& problem, Layout layout, const Plan& plan,
                 const std::vector<int64_t>& peaks);

// Sensible layouts to start from, the likeliest first. All keep what `fixed` gives.
std::vector<Layout> starting_layouts(const Problem& problem, Shape shape,
                                     const LayoutOptions& fixed);

// The layouts one change away, the most promising kinds of change first.
std::vector<Layout> neighbours(const Problem& problem, const Layout& layout,
                               const LayoutOptions& fixed);

}  // namespace nmt
