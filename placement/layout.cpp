#include "placement/layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "src/base/errors.h"

namespace nmt {
namespace {

AllReduce all_reduce_of(const Problem& problem, const Layout& layout) {
  return layout.without_nccl ? all_reduce_without_nccl(problem.cluster)
                             : choose_all_reduce(problem, layout.shape);
}

int shards_of(const Load& layer, Shape shape) { return layer.units > 0 ? shape.layer_shards : 1; }

Demand demand_of(const Problem& problem, Shape shape, const auto& amount, const auto& capacity) {
  Demand demand{.vocabulary = amount(problem.vocabulary),
                .capacities = std::vector<double>(shape.group_size, INFINITY)};
  for (const Load& layer : problem.layers) {
    const int shards = shards_of(layer, shape);
    demand.layers.push_back({amount(layer) / shards, shards});
  }
  for (int i = 0; i < shape.replicas * shape.group_size; ++i) {  // The weakest replica decides.
    double& least = demand.capacities[i % shape.group_size];
    least = std::min(least, capacity(problem.devices[i]));
  }
  return demand;
}

Demand time_demand(const Problem& problem, Shape shape) {
  return demand_of(
      problem, shape, [](const Load& load) { return load.seconds; },
      [](const DeviceSpec& device) { return device.speeds.flops; });
}

// What the layout's shards even out.
Demand sizing_demand(const Problem& problem, const Layout& layout) {
  if (layout.sizing == ShardSizing::kMemory) return memory_demand(problem, layout);
  if (layout.sizing == ShardSizing::kTime) return time_demand(problem, layout.shape);
  return {.layers = std::vector<Demand::Layer>(problem.layers.size()),
          .vocabulary = 1,
          .capacities = std::vector<double>(layout.shape.group_size, 1)};
}

// With each shard's rows as the plan cuts them.
std::vector<double> borne(const Problem& problem, const Demand& demand, const Layout& layout,
                          const Plan& plan) {
  std::vector<double> sums = demand.by_device(layout.layer_devices);
  for (const auto& [device, source, target] : plan.shards) {
    sums[device] += demand.vocabulary *
                    std::min(static_cast<double>(source.size()) / problem.source_vocabulary,
                             static_cast<double>(target.size()) / problem.target_vocabulary);
  }
  return sums;
}

// Every shard gets a row, and starts on a multiple of 8 where there are plenty.
std::vector<Range> cut(int64_t rows, const std::vector<double>& shares) {
  const int64_t count = std::ssize(shares);
  const int64_t unit = rows >= 64 * count ? 8 : 1;
  std::vector<Range> ranges;
  double so_far = 0;
  for (int64_t k = 0, begin = 0; k < count; begin = ranges[k++].end) {
    so_far += shares[k];
    const int64_t wanted =
        std::llround(so_far * static_cast<double>(rows) / static_cast<double>(unit));
    const int64_t end = unit * std::clamp(wanted, begin / unit + 1, rows / unit - (count - 1 - k));
    ranges.push_back({begin, k + 1 < count ? end : rows});
  }
  return ranges;
}

// Neighbouring layers stay together on the first `devices`, in runs of about equal demand.
std::vector<int> in_runs(const Demand& demand, int devices) {
  const double total = demand.of_layers();
  std::vector<int> assignment;
  double before = 0;
  for (const Demand::Layer layer : demand.layers) {
    assignment.push_back(
        std::min(devices - 1, static_cast<int>((before + layer.each / 2) / total * devices)));
    before += layer.whole();
  }
  return assignment;
}

// Each layer in turn goes to the device that it leaves the least loaded. This deals the layers
// round, so that each device works in the encoder and in the decoder.
std::vector<int> dealt(const Demand& demand, int devices) {
  std::vector<int> assignment;
  std::vector<double> sums(demand.capacities.size());
  for (const Demand::Layer layer : demand.layers) {
    const auto level = [&](int d) { return demand.level_with(layer, sums, d); };
    int best = 0;
    for (int d = 1; d < devices; ++d) best = level(d) < level(best) ? d : best;
    layer.add_to(sums, best);
    assignment.push_back(best);
  }
  return assignment;
}

// The `count` least loaded devices; without a count, all that water_fill reaches.
std::vector<int> choose_shard_devices(const Demand& demand, Layout layout, int count) {
  std::vector<int>& devices = layout.shard_devices;
  devices.resize(layout.shape.group_size);
  std::iota(devices.begin(), devices.end(), 0);
  if (count == 0) {
    const std::vector<double> shares = water_fill(demand, layout.layer_devices, devices);
    count = static_cast<int>(
        std::count_if(shares.begin(), shares.end(), [](double s) { return s > 0; }));
  }
  const std::vector<double> base = demand.by_device(layout.layer_devices);
  std::stable_sort(devices.begin(), devices.end(), [&](int a, int b) {
    return base[a] / demand.capacities[a] < base[b] / demand.capacities[b];
  });
  devices.resize(std::max(count, 1));
  std::sort(devices.begin(), devices.end());
  return devices;
}

int most_time_chunks(const Problem& problem, Shape shape) {
  return problem.training && shape.group_size > 1 ? problem.steps : 1;
}

// Counts go 1, 2, 3, 4, 6, 8, 12, 16...
std::vector<int> counts_near(int count, int most) {
  const int up = count < 2 ? 2 : count % 3 == 0 ? count / 3 * 4 : count / 2 * 3;
  const int down = count < 3 ? 1 : count % 3 == 0 ? count / 3 * 2 : count / 4 * 3;
  return {std::min(2 * count, most), std::max(count / 2, 1), std::min(up, most), down};
}

// Doubles the micro-batches until the activations are expected to fit in the whole group's room.
// That spares the dry runs of very large ones.
int fewest_micro_batches(const Problem& problem, Layout layout) {
  const int most = most_micro_batches(problem, layout.shape);
  while (layout.micro_batches < most && fullness_bound(memory_demand(problem, layout)) > 1)
    layout.micro_batches *= 2;
  return std::min(layout.micro_batches, most);
}

// The exchanges of K shards are about 4 K^2 tasks for each layer and time step, which makes dry
// runs long. So the planner goes beyond a budget only until the largest shard takes half a device.
int most_layer_shards(const Problem& problem) {
  constexpr double kMostTasks = 60'000;  // of one micro-batch
  double steps = 0;
  double largest = 0;
  for (const Load& layer : problem.layers) {
    if (layer.units == 0) continue;
    steps += problem.longest;
    largest = std::max(largest, problem.state_bytes(layer, 1));
  }
  if (steps == 0) return 1;
  const int64_t room =
      std::ranges::max(problem.devices, {}, &DeviceSpec::memory_limit).memory_limit;
  const double needed = 2 * largest / static_cast<double>(room + 1);
  return static_cast<int>(std::max(
      {1.0, std::sqrt(kMostTasks / 4 / steps), std::min<double>(std::ceil(needed), kFewDevices)}));
}

// Throws InputError for an option that no plan can keep. `fixed.replicas` is for one process.
void check_options(const Problem& problem, const LayoutOptions& fixed, int units) {
  const auto devices = static_cast<int>(problem.devices.size());
  const int processes = problem.cluster.processes;
  if (fixed.replicas > 0 && devices % fixed.replicas != 0) {
    throw InputError(
        "--replicas {} does not divide {} device(s) into equal groups; name a multiple "
        "of {} with --devices or --hardware",
        fixed.replicas * processes, devices * processes, fixed.replicas);
  }
  const int largest_group = devices / std::max(fixed.replicas, 1);
  for (const auto& [option, count] :
       {std::pair("vocab", fixed.vocab_shards), std::pair("layer", fixed.layer_shards)}) {
    if (count <= largest_group) continue;
    throw InputError(
        "--{}-shards {} is more than the {} device(s) that a replica can have; lower "
        "it or add devices",
        option, count, largest_group);
  }
  const int rows = std::min(problem.source_vocabulary, problem.target_vocabulary);
  if (fixed.vocab_shards > rows) {
    throw InputError("--vocab-shards {} is more than the vocabulary's {} rows; lower it",
                     fixed.vocab_shards, rows);
  }
  if (fixed.layer_shards > units) {
    throw InputError("--layer-shards {} is more than a layer's {} units; lower it",
                     fixed.layer_shards, units);
  }
}

}  // namespace

std::vector<Shape> allowed_shapes(const Problem& problem, LayoutOptions fixed) {
  const auto devices = static_cast<int>(problem.devices.size());
  const int processes = problem.cluster.processes;
  if (fixed.replicas % processes != 0) {
    throw InputError(
        "--replicas {} counts those of all {} processes, and each holds whole replicas; give a "
        "multiple of {}",
        fixed.replicas, processes, processes);
  }
  fixed.replicas /= processes;
  const int units = std::max(1, std::ranges::max(problem.layers, {}, &Load::units).units);
  check_options(problem, fixed, units);

  std::vector<Shape> shapes;
  const int most_shards =
      fixed.layer_shards > 0 ? fixed.layer_shards : std::min(units, most_layer_shards(problem));
  for (int shards = std::max(fixed.layer_shards, 1); shards <= most_shards;
       shards += devices > kFewDevices ? shards : 1) {
    int most_working = fixed.vocab_shards > 0
                           ? fixed.vocab_shards
                           : std::min(problem.source_vocabulary, problem.target_vocabulary);
    for (const Load& layer : problem.layers)
      most_working += shards_of(layer, {.layer_shards = shards});
    for (int group = std::max(fixed.vocab_shards, shards); group <= std::min(devices, most_working);
         ++group) {
      if (fixed.replicas * group == devices) shapes.push_back({fixed.replicas, group, shards});
      // More replicas hold less each, so beyond a few only the most, half of them, and so on.
      for (int replicas = devices / group; fixed.replicas == 0 && replicas > 0;
           replicas = replicas > kFewDevices ? replicas / 2 : replicas - 1) {
        shapes.push_back({replicas, group, shards});
      }
    }
  }
  if (shapes.empty()) {
    throw InputError(
        "this model has too few layers and vocabulary shards to give every device "
        "work; raise --replicas or --vocab-shards, or leave them out");
  }
  return shapes;
}

int most_micro_batches(const Problem& problem, Shape shape) {
  if (!problem.training) return 1;
  const int64_t share = divide_up(problem.sentences, shape.replicas * problem.cluster.processes);
  return static_cast<int>(std::min<int64_t>(share, kMostMicroBatches));
}

Demand state_demand(const Problem& problem, const Layout& layout) {
  const AllReduce all_reduce = all_reduce_of(problem, layout);
  return demand_of(
      problem, layout.shape,
      [&](const Load& load) {
        return std::floor(problem.state_bytes(load, layout.shape.replicas));
      },
      [&](const DeviceSpec& device) {
        return static_cast<double>(std::max<int64_t>(usable_bytes(device, all_reduce), 1));
      });
}

Demand memory_demand(const Problem& problem, const Layout& layout) {
  const int64_t share =
      divide_up(problem.sentences, layout.shape.replicas * problem.cluster.processes);
  const int in_flight = micro_batches_in_flight(layout.shape.group_size, layout.overlap);
  const int64_t sentences = std::min(share, in_flight * divide_up(share, layout.micro_batches));
  Demand demand = state_demand(problem, layout);
  constexpr double kInEveryShard = 0.25;  // of a layer's activations: its input and output
  for (size_t i = 0; i < demand.layers.size(); ++i) {
    auto& [each, shards] = demand.layers[i];
    each += static_cast<double>(sentences * problem.layers[i].activation_bytes) *
            (kInEveryShard + (1 - kInEveryShard) / shards);
  }
  demand.others.assign(layout.other_bytes.begin(), layout.other_bytes.end());
  return demand;
}

double state_fullness(const Problem& problem, const Layout& layout, const Plan& plan) {
  const Demand demand = state_demand(problem, layout);
  std::vector<double> shares = borne(problem, demand, layout, plan);
  std::ranges::transform(shares, demand.capacities, shares.begin(), std::divides());
  return std::ranges::max(shares);
}

Layout packed(const Problem& problem, Layout layout, const LayoutOptions& fixed) {
  Demand demand = memory_demand(problem, layout);
  const int rows = std::min(problem.source_vocabulary, problem.target_vocabulary);
  const bool few_rows = fixed.vocab_shards == 0 && rows < layout.shape.group_size;
  Packing packing = pack(demand, few_rows ? rows : fixed.vocab_shards);
  layout.layer_devices = std::move(packing.layer_devices);
  layout.shard_devices = std::move(packing.shard_devices);
  layout.sizing = ShardSizing::kMemory;
  return layout;
}

Layout corrected(const Problem& problem, Layout layout, const Plan& plan,
                 const std::vector<int64_t>& peaks) {
  layout.sizing = ShardSizing::kMemory;
  layout.other_bytes.clear();
  const std::vector<double> expected = borne(problem, memory_demand(problem, layout), layout, plan);
  layout.other_bytes.assign(plan.group_size, INT64_MIN);
  for (size_t i = 0; i < peaks.size(); ++i) {
    int64_t& other = layout.other_bytes[i % plan.group_size];
    other = std::max<int64_t>(other, peaks[i] - std::llround(expected[i % plan.group_size]));
  }
  return layout;
}

std::optional<Plan> to_plan(const Problem& problem, const Layout& layout) {
  Plan plan{.processes = problem.cluster.processes,
            .replicas = layout.shape.replicas,
            .group_size = layout.shape.group_size,
            .micro_batches = layout.micro_batches,
            .time_chunks = layout.time_chunks,
            .all_reduce = all_reduce_of(problem, layout),
            .overlap = layout.overlap,
            .kernels = problem.kernels,
            .offloaded = problem.offloaded};
  std::set<int> working(layout.shard_devices.begin(), layout.shard_devices.end());
  for (size_t i = 0; i < problem.layers.size(); ++i) {
    std::vector<int>& devices = plan.layers[problem.layers[i].name];
    for (int k = 0; k < shards_of(problem.layers[i], layout.shape); ++k)
      devices.push_back((layout.layer_devices[i] + k) % plan.group_size);
    working.insert(devices.begin(), devices.end());
  }
  if (std::ssize(working) < plan.group_size ||
      std::ssize(layout.shard_devices) >
          std::min(problem.source_vocabulary, problem.target_vocabulary)) {
    return std::nullopt;
  }
  const std::vector<double> shares =
      water_fill(sizing_demand(problem, layout), layout.layer_devices, layout.shard_devices);
  const std::vector<Range> source = cut(problem.source_vocabulary, shares);
  const std::vector<Range> target = cut(problem.target_vocabulary, shares);
  for (size_t k = 0; k < shares.size(); ++k) {
    plan.shards.push_back({layout.shard_devices[k], source[k], target[k]});
  }
  return plan;
}

std::vector<Layout> starting_layouts(const Problem& problem, Shape shape,
                                     const LayoutOptions& fixed) {
  const int group = shape.group_size;
  const Demand time = time_demand(problem, shape);
  std::vector<Layout> layouts;
  const auto with_counts = [&](int micro_batches, int time_chunks) {
    return Layout{
        .shape = shape,
        .micro_batches =
            fixed.micro_batches > 0
                ? fixed.micro_batches
                : fewest_micro_batches(problem, {.shape = shape, .micro_batches = micro_batches}),
        .time_chunks = fixed.time_chunks > 0
                           ? fixed.time_chunks
                           : std::min(time_chunks, most_time_chunks(problem, shape))};
  };
  const auto add = [&](std::vector<int> assignment, ShardSizing sizing, int micro_batches,
                       int time_chunks) {
    Layout layout = with_counts(micro_batches, time_chunks);
    layout.layer_devices = std::move(assignment);
    layout.sizing = sizing;
    layout.shard_devices =
        choose_shard_devices(sizing_demand(problem, layout), layout, fixed.vocab_shards);
    if (sizing == ShardSizing::kRows) {  // Even shards may lie on any device.
      layout.shard_devices =
          choose_shard_devices(time, layout, static_cast<int>(layout.shard_devices.size()));
    }
    layouts.push_back(std::move(layout));
  };

  add(dealt(time, group), ShardSizing::kRows, 1, 4);
  if (group == 1) return layouts;
  layouts.push_back(packed(problem, with_counts(1, 2), fixed));
  add(dealt(time, group), ShardSizing::kTime, 2, 4);
  add(in_runs(time, group), ShardSizing::kTime, std::min(group, 4), 2);
  // The vocabulary on devices of its own, as many as its work is worth.
  const double layer_seconds = time.of_layers();
  const int for_layers = std::clamp(
      static_cast<int>(std::lround(group * layer_seconds / (layer_seconds + time.vocabulary))), 1,
      group - 1);
  add(dealt(time, for_layers), ShardSizing::kTime, 2, 4);
  return layouts;
}

std::vector<Layout> neighbours(const Problem& problem, const Layout& layout,
                               const LayoutOptions& fixed) {
  std::vector<Layout> all;
  const auto changed = [&]() -> Layout& { return all.emplace_back(layout); };
  if (!layout.overlap) changed().overlap = true;
  if (fixed.micro_batches == 0) {
    for (const int count :
         counts_near(layout.micro_batches, most_micro_batches(problem, layout.shape))) {
      changed().micro_batches = count;
    }
  }
  if (fixed.time_chunks == 0) {
    for (const int count :
         counts_near(layout.time_chunks, most_time_chunks(problem, layout.shape))) {
      changed().time_chunks = count;
    }
  }
  for (const ShardSizing sizing : {ShardSizing::kTime, ShardSizing::kRows, ShardSizing::kMemory}) {
    changed().sizing = sizing;
  }

  const int group = layout.shape.group_size;
  const std::vector<int>& shards = layout.shard_devices;
  for (int device = 0; device < group; ++device) {
    if (std::binary_search(shards.begin(), shards.end(), device)) {
      if (fixed.vocab_shards == 0 && shards.size() > 1) std::erase(changed().shard_devices, device);
      continue;
    }
    if (fixed.vocab_shards == 0) changed().shard_devices.push_back(device);
    for (size_t k = 0; k < shards.size(); ++k) changed().shard_devices[k] = device;
  }
  for (Layout& other : all) std::sort(other.shard_devices.begin(), other.shard_devices.end());

  const size_t layers = layout.layer_devices.size();
  for (int distance = 1; distance < group; ++distance) {
    for (size_t i = layers; i-- > 0;) {
      changed().layer_devices[i] = (layout.layer_devices[i] + distance) % group;
    }
  }
  for (size_t i = 0; i < layers; ++i) {
    for (size_t j = 0; j < i; ++j) {
      std::vector<int>& devices = changed().layer_devices;
      std::swap(devices[i], devices[j]);
    }
  }
  return all;
}

}  // namespace nmt
