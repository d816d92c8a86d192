#include "nmt/planning/refusal.h"

#include <bit>
#include <cmath>
#include <utility>

#include "nmt/io/names.h"
#include "nmt/planning/changes.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/offload.h"
#include "placement/hardware.h"
#include "src/base/errors.h"
#include "src/base/units.h"
#include "src/cpu/cpu.h"
#include "src/cpu/host.h"

namespace nmt {
namespace {

using Specs = std::vector<DeviceSpec>;
using Remedy = std::optional<std::string>;

bool can_fit(const Workload& workload, const Specs& devices, const LayoutOptions& fixed,
             int64_t effort = kQuickEffort) {
  try {
    return can_fit(workload, make_problem(workload, devices), fixed, effort);
  } catch (const InputError&) {
    return false;  // The layout options do not suit these devices.
  }
}

// The first of 1 to `count` that passes a test which all later ones pass too.
std::optional<int> first_passing(int count, const auto& passes) {
  int low = 0;
  int high = 1;
  for (; count > 0 && !passes(high); high = std::min(2 * high, count)) {
    if (high == count) return std::nullopt;
    low = high;
  }
  while (low + 1 < high) {
    const int middle = (low + high) / 2;
    (passes(middle) ? high : low) = middle;
  }
  return count > 0 ? std::optional(high) : std::nullopt;
}

int64_t unit_of(int64_t bytes) { return bytes < 256 * kMiB ? kKiB : kMiB; }

// The least size in whole units that is enough, to within 4%. Some size must be.
int64_t least_size(int64_t guess, const auto& is_enough) {
  constexpr double kStep = 1.035;
  const auto times = [](int64_t bytes, double factor) {
    return round_up(std::llround(std::ceil(static_cast<double>(bytes) * factor)), unit_of(bytes));
  };
  int64_t size = times(guess, 1.005);
  int64_t too_little = 0;
  for (double factor = kStep; !is_enough(size); factor *= factor)
    too_little = std::exchange(size, times(size, factor));
  for (double factor = kStep; too_little == 0; factor *= factor) {
    const int64_t less = times(size, 1 / factor);
    (less < size && is_enough(less) ? size : too_little) = less;
  }
  while (size > times(too_little, kStep)) {
    const int64_t middle = std::min(
        size - unit_of(size),
        times(too_little, std::sqrt(static_cast<double>(size) / static_cast<double>(too_little))));
    (is_enough(middle) ? size : too_little) = middle;
  }
  return size;
}

// The memory that a process must be allowed, so that each of these CPU devices has a pool of
// `bytes`.
std::string memory_for_process(const Specs& devices, int64_t bytes) {
  constexpr int64_t kStep = 16 * kMiB;
  int64_t threads = 0;
  for (const DeviceSpec& device : devices) threads += device.threads;
  const int64_t pools = bytes * std::ssize(devices);
  const int64_t free = least_size(pools, [&](int64_t size) {
    return cpu::memory_for_pools(size, std::ssize(devices), threads) >= pools;
  });
  const cpu::Host host = cpu::survey();
  const int64_t all = round_up(free + host.memory - host.free_memory, kStep) + kStep;
  return all < 10 * kGiB ? fmt::format("{} MiB", all / kMiB)
                         : fmt::format("{} GiB", divide_up(all, kGiB));
}

// A job that does not fit, and the changes to it that would.
struct Refusal {
  const Workload& workload;
  const Specs& devices;
  const LayoutOptions& fixed;
  const AdviceContext& context;

  Remedy free_layout() const {
    if (fixed == LayoutOptions{} || !can_fit(workload, devices, {})) return std::nullopt;
    return "leave out --replicas, --vocab-shards, --layer-shards, --micro-batches and "
           "--time-chunks";
  }

  Remedy more_memory(int64_t guess) const {
    const auto fits_under = [&](int64_t limit) {
      Specs capped = devices;
      for (DeviceSpec& device : capped)
        device.memory_limit = std::min(limit, device.memory_available);
      return can_fit(workload, capped, fixed, kFullEffort);
    };
    const auto is_capped = [](const DeviceSpec& device) {
      return device.memory_limit < device.memory_available;
    };
    if (std::ranges::any_of(devices, is_capped) && fits_under(INT64_MAX)) {
      const int64_t limit = least_size(guess, fits_under);
      return fmt::format("--memory-limit {}{}{}", limit / unit_of(limit),
                         unit_of(limit) == kMiB ? "MiB" : "KiB",
                         context.has_memory_fraction ? " --gpu-memory-fraction 1" : "");
    }
    const auto fits_in = [&](int64_t bytes) {
      Specs larger = devices;
      for (DeviceSpec& device : larger) device.memory_limit = device.memory_available = bytes;
      return can_fit(workload, larger, fixed, kFullEffort / 4);
    };
    if (!fits_in(kTooLargeBytes / 2)) return std::nullopt;
    const int64_t pool = least_size(guess, fits_in);
    if (!devices.front().is_gpu()) {
      return fmt::format("a machine, container or job with {} of memory{}",
                         memory_for_process(devices, pool),
                         workload.cluster.processes > 1 ? " for each process" : "");
    }
    const auto bytes = static_cast<double>(pool + kGpuContextBytes + kGpuLibraryBytes +
                                           (devices.front().described ? kDescribedMarginBytes : 0));
    return fmt::format("devices with {:.1f} GiB free each", std::ceil(10 * bytes / kGiB) / 10);
  }

  Remedy free_offload() const {
    Workload free = workload;
    free.offload = Offload::kAuto;
    if (workload.offload == Offload::kAuto || !can_fit(free, devices, fixed)) return std::nullopt;
    return "--offload auto";
  }

  Remedy larger_host() const {
    for (const OffloadChoice& choice : offload_choices(workload, devices)) {
      if (choice.host_bytes <= devices.front().host_memory) continue;
      Specs larger = devices;
      for (DeviceSpec& device : larger) device.host_memory = choice.host_bytes;
      if (!can_fit(workload, larger, fixed)) continue;
      if (!devices.front().is_gpu()) return std::nullopt;  // Its devices need that memory too.
      const int64_t gib = divide_up(choice.host_bytes + kHostLibraryBytes, kGiB);
      if (devices.front().described) return fmt::format("--host-memory {}GiB", gib);
      return fmt::format("a host, container or job with {} GiB of memory free{}", gib,
                         workload.cluster.processes > 1 ? " for each process" : "");
    }
    return std::nullopt;
  }

  Remedy more_devices() const {
    constexpr int kMost = 64;
    const int present = static_cast<int>(devices.size());
    const int step = std::max(1, fixed.replicas / workload.cluster.processes);
    const DeviceSpec& last = devices.back();
    // CPU devices divide the host's memory.
    const int64_t most =
        last.is_gpu()
            ? kMost
            : std::min<int64_t>(kMost, present * last.memory_available / (last.memory_limit + 1));
    const auto added = first_passing(static_cast<int>(most - present) / step, [&](int steps) {
      Specs more = devices;
      while (std::ssize(more) < present + steps * step) {
        DeviceSpec device = more.back();
        ++device.ordinal;
        if (device.described && more.size() % kGpusPerHost == 0) ++device.island;
        more.push_back(device);
      }
      return can_fit(workload, more, fixed);
    });
    if (!added) return std::nullopt;
    return fmt::format("{} such devices{}", present + *added * step,
                       workload.cluster.processes > 1 ? " in each process" : "");
  }

  Remedy lighter_optimizer() const {
    if (context.model_is_fixed || workload.optimizer != Optimizer::kAdam) return std::nullopt;
    Workload lighter = workload;
    lighter.optimizer = Optimizer::kSgd;
    return can_fit(lighter, devices, fixed) ? Remedy("--optimizer sgd") : std::nullopt;
  }

  Remedy smaller_batch() const {
    const auto size = [&](int halvings) { return context.batch_size >> halvings; };
    const auto halvings = first_passing(
        std::min<int>(std::bit_width(static_cast<unsigned>(context.batch_size)) - 1, 4),
        [&](int n) {
          return can_fit(workload.with_batch_scaled(1.0 * size(n) / context.batch_size), devices,
                         fixed);
        });
    if (!halvings) return std::nullopt;
    return fmt::format("--batch-size {}", size(*halvings));
  }

  Remedy shorter_sentences() const {
    constexpr int kShortest = 8;
    const int longest = workload.longest_sentence();
    const auto halvings = first_passing(
        std::min<int>(std::bit_width(static_cast<unsigned>(longest / kShortest)) - 1, 3),
        [&](int n) { return can_fit(cropped(longest >> n), devices, fixed); });
    if (!halvings) return std::nullopt;
    const int length = longest >> *halvings;  // with </s>
    if (!workload.optimizer) return fmt::format("--max-input-length {}", length - 1);
    if (context.course) return fmt::format("--max-length {}", length - 1);
    const BatchShape batch = cropped(length).typical_batch;
    return fmt::format(
        "--source-length {} --target-length {}{}", batch.source_length, batch.target_length,
        batch.sentences == context.batch_size
            ? ""
            : fmt::format(" --batch-type sentences --batch-size {}", batch.sentences));
  }

  Remedy tied_embeddings() const {
    const std::optional<Tying> tying = further_tying(workload.model, context);
    if (context.model_is_fixed || !tying || !workload.model.frozen.empty()) return std::nullopt;
    Workload tied = workload;
    tied.model.tying = *tying;
    if (!can_fit(tied, devices, fixed)) return std::nullopt;
    return "--tie-embeddings " + name_of(*tying);
  }

  Remedy narrower_embeddings() const {
    if (context.model_is_fixed) return std::nullopt;
    const auto size = [&](int halvings) {
      return std::max(1, workload.model.embedding_size >> halvings);
    };
    const auto halvings = first_passing(3, [&](int n) {
      Workload narrower = workload;
      narrower.model.embedding_size = size(n);
      return can_fit(narrower, devices, fixed);
    });
    if (!halvings) return std::nullopt;
    return fmt::format("--embedding-size {}", size(*halvings));
  }

  Remedy narrower_model() const {
    if (context.model_is_fixed) return std::nullopt;
    const auto less = [&](int eighths) {
      Workload narrower = workload;
      for (int* size : {&narrower.model.hidden_size, &narrower.model.embedding_size})
        *size = std::max(1, *size * (8 - eighths) / 8);
      return narrower;
    };
    const auto eighths = first_passing(7, [&](int n) { return can_fit(less(n), devices, fixed); });
    if (!eighths) return std::nullopt;
    const ModelConfig model = less(*eighths).model;
    return fmt::format("--hidden-size {} --embedding-size {}", model.hidden_size,
                       model.embedding_size);
  }

  // Without training, only the source is cropped.
  Workload cropped(int length) const {
    Workload shorter = workload;
    const auto crop = [&](int& source, int& target) {
      source = std::min(source, length);
      if (workload.optimizer) target = std::min(target, length);
    };
    crop(shorter.typical_batch.source_length, shorter.typical_batch.target_length);
    for (BatchShape& shape : shorter.worst_batches) crop(shape.source_length, shape.target_length);
    crop(shorter.longest_source, shorter.longest_target);
    return shorter;
  }
};

// Empty if each layer's parameters, or each shard's, have room on some device.
std::string describe_largest_layer(const Problem& problem, const Plan& plan) {
  const auto shards = [&](const Load& layer) { return std::ssize(plan.layers.at(layer.name)); };
  const auto bytes = [&](const Load& layer) {
    return std::llround(problem.state_bytes(layer, plan.replicas)) / shards(layer);
  };
  const Load layer = std::ranges::max(problem.layers, {}, bytes);
  const int64_t room =
      std::ranges::max(problem.devices, {}, &DeviceSpec::memory_limit).memory_limit;
  if (bytes(layer) <= room) return "";
  return fmt::format(
      "\n{}{} alone takes {}{}, where the largest device has {}.",
      shards(layer) > 1 ? fmt::format("Each of the {} shards of ", shards(layer)) : "The layer ",
      layer.name, format_bytes(bytes(layer)),
      plan.all_replicas() > 1 ? fmt::format(" in each of {} replicas", plan.all_replicas()) : "",
      format_bytes(room));
}

std::string describe_small_host(int64_t needed, int64_t room) {
  return fmt::format(
      "the host needs {} for the optimiser's state, but has {} beside what the process itself "
      "takes",
      format_bytes(needed), format_bytes(room));
}

// With as much on the host as that has room for.
std::string describe_misfit(const Workload& workload, const Problem& problem,
                            const PlanEstimate& nearest) {
  const Specs& devices = problem.devices;
  int64_t parameters = 0;
  for (const ModelConfig& model : workload.models()) parameters += parameter_count(model);
  double state = problem.state_bytes(problem.vocabulary, 1);
  for (const Load& layer : problem.layers) state += problem.state_bytes(layer, 1);
  int64_t room = 0;
  for (const DeviceSpec& device : devices) room += device.memory_limit;
  std::string text = fmt::format(
      "the {} does not fit. Its {} parameters take {} before any activations{}, and "
      "the {} device(s){} have {} in all.",
      workload.other_models.empty() ? "model" : "ensemble",
      parameters < 1'000'000 ? std::to_string(parameters)
                             : fmt::format("{:.1f} million", static_cast<double>(parameters) / 1e6),
      format_bytes(std::llround(state)),
      problem.offloaded.empty()
          ? ""
          : fmt::format(", with {} layer(s) updated on the host", problem.offloaded.size()),
      devices.size(), workload.cluster.processes > 1 ? " of each process" : "", format_bytes(room));
  if (const DeviceSpec& first = devices.front();
      !first.is_gpu() && first.memory_limit == first.memory_available) {
    text += fmt::format(" The rest of the {} here is in use, or needed beside the devices.",
                        format_bytes(cpu::survey().memory));
  }
  if (workload.cluster.processes > 1) {
    text +=
        "\nA replica cannot span hosts or processes: each holds all the weights and gradients, and "
        "they divide only the optimiser's state.";
  }
  text += describe_largest_layer(problem, nearest.plan);
  text += fmt::format("\nIn the plan that comes nearest, {}.",
                      describe_overflow({workload, devices, nearest.plan, nearest.peaks}));
  return text;
}

}  // namespace

std::string describe_overflow(const Placement& placement) {
  if (placement.host_bytes > room_on_host(placement))
    return describe_small_host(placement.host_bytes, room_on_host(placement));
  const auto excess = [&](int i) {
    return placement.peak_bytes[i] - usable_bytes(placement.devices[i], placement.plan.all_reduce);
  };
  int worst = 0;
  for (int i = 1; i < placement.plan.devices_used(); ++i)
    worst = excess(i) > excess(worst) ? i : worst;
  const DryRun run(placement.workload, placement.devices, placement.plan, DryRun::Scope::kQuick);
  const int64_t peak = placement.peak_bytes[worst];
  const int64_t state = run.device(worst).pool().allocated();
  return fmt::format(
      "{} needs {} ({} for {}, {} for activations) but has {}", placement.devices[worst].name(),
      format_bytes(peak), format_bytes(state),
      placement.workload.optimizer ? "weights, gradients and optimiser state" : "weights",
      format_bytes(peak - state), format_bytes(peak - excess(worst)));
}

std::string explain_misfit(const Workload& workload, const std::vector<DeviceSpec>& devices,
                           const PlanRequest& request) {
  const OffloadChoice most = offload_choices(workload, devices).back();
  const std::vector<OffloadChoice> possible = possible_offloads(workload, devices);
  const Problem problem = with_offload(make_problem(workload, devices), workload,
                                       possible.empty() ? most : possible.back());
  const PlanEstimate nearest = nearest_fit(problem, request.layout);
  const int64_t room = devices.front().host_memory;
  std::string text = possible.empty() ? fmt::format("the model does not fit: {}.",
                                                    describe_small_host(most.host_bytes, room))
                                      : describe_misfit(workload, problem, nearest);
  if (!possible.empty() && most.host_bytes > room)
    text += fmt::format("\nTo update every layer, {}.", describe_small_host(most.host_bytes, room));

  const Refusal refusal{workload, devices, request.layout, request.advice};
  std::string remedies;
  for (const Remedy& remedy :
       {refusal.free_layout(), refusal.free_offload(), refusal.larger_host(),
        refusal.more_memory(std::ranges::max(nearest.peaks)), refusal.more_devices(),
        refusal.lighter_optimizer(), refusal.smaller_batch(), refusal.shorter_sentences(),
        refusal.tied_embeddings(), refusal.narrower_embeddings(), refusal.narrower_model()}) {
    if (remedy) remedies += "\n  " + *remedy;
  }
  return remedies.empty() ? text : text + "\nAny one of these would fit:" + remedies;
}

}  // namespace nmt
