#include "nmt/planning/planning.h"

#include <numeric>

#include "nmt/model/decoding.h"
#include "nmt/planning/advice.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/kernels.h"
#include "nmt/planning/offload.h"
#include "nmt/planning/refusal.h"
#include "placement/plan_file.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

std::vector<std::string> names_of(const std::vector<DeviceSpec>& devices) {
  std::vector<std::string> names;
  names.reserve(devices.size());
  for (const DeviceSpec& device : devices) names.push_back(device.name());
  return names;
}

// The first layout option that the plan does not keep, if any.
std::string contradiction(const Workload& workload, const LayoutOptions& fixed, const Plan& plan) {
  if (workload.all_reduce && plan.all_replicas() > 1 && workload.all_reduce != plan.all_reduce) {
    return fmt::format("--all-reduce is {}, but the plan has {}",
                       all_reduce_name(*workload.all_reduce), all_reduce_name(plan.all_reduce));
  }
  if (workload.offload == Offload::kNone && !plan.offloaded.empty())
    return "--offload is none, but the plan has layers under \"offload\"";
  if (workload.offload == Offload::kOptimizer &&
      plan.offloaded.size() < model_layers(workload.model).size()) {
    return "--offload is optimizer, but the plan does not have every layer under \"offload\"";
  }
  const std::tuple<const char*, int, int64_t> options[] = {
      {"replicas", fixed.replicas, plan.all_replicas()},
      {"vocab-shards", fixed.vocab_shards, std::ssize(plan.shards)},
      {"layer-shards", fixed.layer_shards, plan.layer_shards()},
      {"micro-batches", fixed.micro_batches, plan.micro_batches},
      {"time-chunks", fixed.time_chunks, plan.time_chunks}};
  for (const auto& [name, given, planned] : options) {
    if (given > 0 && given != planned)
      return fmt::format("--{} is {}, but the plan has {}", name, given, planned);
  }
  return "";
}

std::string describe_hardware(const std::vector<DeviceSpec>& devices) {
  return fmt::format("{} x {}, {}", devices.size(), devices.front().model,
                     name_of(devices.front().precision));
}

// Other kernels would round differently, so on the same hardware those of a saved plan stand.
void keep_kernels(const SavedPlan& saved, const Problem& problem, KernelOptions& wanted) {
  if (!saved.kernels || saved.kernels->hardware != describe_hardware(problem.devices)) return;
  wanted = {wanted.cudnn.value_or(saved.kernels->cudnn),
            wanted.graphs.value_or(saved.kernels->graphs)};
}

Placement follow_file(const Workload& workload, const Problem& problem, PlanRequest& request) {
  SavedPlan saved;
  try {
    saved = read_plan(*request.file, problem);
  } catch (const InputError& error) {
    throw InputError("{}. Mend it, or leave out --plan", error.what());
  }
  keep_kernels(saved, problem, request.kernels);
  if (const std::string fault = contradiction(workload, request.layout, saved.plan);
      !fault.empty()) {
    throw InputError("{}; edit {}, or leave out one of the two", fault, request.file->string());
  }
  Placement placement = dry_run(workload, problem.devices, saved.plan);
  if (!fits(placement)) {
    throw OutOfMemory(
        "{} does not fit: {}. Move something off that device, raise micro_batches, or "
        "leave out --plan",
        request.file->string(), describe_overflow(placement));
  }
  return placement;
}

// The same plan gives the same bits, so a continued run keeps its plan whenever it can. It keeps
// its speeds too: they decide how temporaries pack, and so which batches take more micro-batches.
std::optional<Placement> keep_previous(const Workload& workload, const Problem& problem,
                                       PlanRequest& request) {
  SavedPlan saved;
  try {
    saved = read_plan(*request.previous, problem);
  } catch (const InputError& error) {
    inform("note: planning afresh, since {}", error.what());
    return std::nullopt;
  }
  keep_kernels(saved, problem, request.kernels);
  if (saved.devices != names_of(problem.devices) ||
      !contradiction(workload, request.layout, saved.plan).empty()) {
    return std::nullopt;
  }
  std::vector<DeviceSpec> devices = problem.devices;
  if (saved.speeds.size() == devices.size()) {
    for (size_t i = 0; i < devices.size(); ++i) devices[i].speeds = saved.speeds[i];
  }
  Placement placement = dry_run(workload, devices, saved.plan);
  if (fits(placement)) return placement;
  inform("note: planning afresh, since in the run's plan {}", describe_overflow(placement));
  return std::nullopt;
}

std::optional<Placement> search(const Workload& workload, const Problem& problem,
                                const LayoutOptions& fixed) {
  const std::vector<PlanEstimate> estimates =
      search_with_offload(workload, problem, fixed, effort_for(problem.devices));
  if (estimates.empty()) return std::nullopt;
  Placement placement = dry_run(workload, problem.devices, estimates.front().plan);
  placement.runners_up.assign(estimates.begin() + 1, estimates.end());
  if (placement.host_bytes > room_on_host(placement)) {
    throw OutOfMemory("the model does not fit: {}. Give --offload auto, or use a larger machine",
                      describe_overflow(placement));
  }
  return placement;
}

struct Choice {
  std::optional<Placement> placement;
  bool saved = false;  // rather than searched for
};

Choice choose_plan(const Workload& workload, const std::vector<DeviceSpec>& devices,
                   PlanRequest& request) {
  if (!devices.front().is_gpu() && request.kernels.cudnn == true)
    throw InputError("--lstm-kernel cudnn needs NVIDIA GPUs; give auto or fused");
  if (!devices.front().is_gpu() && request.kernels.graphs == true)
    throw InputError("--cuda-graphs true needs NVIDIA GPUs; give auto or false");
  const Problem problem = make_problem(workload, devices);
  std::optional<Placement> plain;  // A saved plan may add to the request's wishes for kernels.
  if (request.file) {
    plain = follow_file(workload, problem, request);
  } else if (request.previous) {
    plain = keep_previous(workload, problem, request);
  }
  const bool saved = plain.has_value();
  if (!plain) plain = search(workload, problem, request.layout);
  if (!plain) return {};
  if (workload.optimizer) plain->exchange = explain_all_reduce(problem, plain->plan, saved);
  return {choose_kernels(*plain, request.kernels, request.trial), saved};
}

}  // namespace

int64_t room_on_host(const Placement& placement) {
  const DeviceSpec& first = placement.devices.front();
  const std::vector<int64_t>& peaks = placement.peak_bytes;
  return std::max<int64_t>(
      0, first.host_memory - (first.is_gpu() ? 0 : std::reduce(peaks.begin(), peaks.end())));
}

bool fits(const Placement& placement) {
  return overflow_bytes({placement.devices}, placement.plan, placement.peak_bytes) == 0 &&
         placement.host_bytes <= room_on_host(placement);
}

Placement dry_run(const Workload& workload, const std::vector<DeviceSpec>& devices,
                  const Plan& plan) {
  DryRun run(workload, devices, plan, DryRun::Scope::kWholeJob);
  Placement placement{.workload = workload,
                      .devices = devices,
                      .plan = plan,
                      .peak_bytes = run.peak_bytes(),
                      .host_bytes = run.host_bytes()};
  const auto usable = [&](int i) {
    return usable_bytes(devices[i], plan.all_reduce) / kAlignment * kAlignment;
  };

  // The search judges by a quick dry run. Should the whole step pack less tightly, the engine will
  // take it in smaller micro-batches.
  if (!fits(placement)) {
    const std::vector<int64_t> quick =
        DryRun(workload, devices, plan, DryRun::Scope::kQuick).peak_bytes();
    if (overflow_bytes({devices}, plan, quick) > 0) return placement;
    for (int i = 0; i < plan.devices_used(); ++i)
      placement.peak_bytes[i] = std::max(quick[i], std::min(placement.peak_bytes[i], usable(i)));
  }

  // Room that is not needed but saves time, as far as the limits allow: for batches that pack less
  // tightly than the worst one, or for decoding a whole batch at once.
  std::vector<int64_t> for_decoding;
  if (!workload.optimizer) {
    for_decoding = decoding_bytes(
        run.models(), workload.typical_batch.sentences, workload.typical_batch.source_length,
        std::max(workload.longest_target, workload.longest_output), workload.beam_size);
  }
  for (int i = 0; i < plan.devices_used(); ++i) {
    int64_t& peak = placement.peak_bytes[i];
    const int64_t state = run.device(i).pool().allocated();
    int64_t wanted = workload.worst_batches.empty() && run.omitted().count == 0
                         ? peak
                         : peak + round_up((peak - state) / 8, kAlignment);
    if (!workload.optimizer) {
      wanted = state + std::max(for_decoding[i], run.typical_step().workspace_bytes(run.device(i)));
    }
    peak = std::max(peak, std::min(wanted, usable(i)));
  }
  return placement;
}

std::optional<Placement> try_to_place(const Workload& workload,
                                      const std::vector<DeviceSpec>& devices, PlanRequest request) {
  return choose_plan(workload, devices, request).placement;
}

Placement place(const Workload& workload, const std::vector<DeviceSpec>& devices,
                PlanRequest request) {
  auto [placement, saved] = choose_plan(workload, devices, request);
  if (!placement) throw OutOfMemory("{}", explain_misfit(workload, devices, request));
  if (workload.optimizer && !saved) advise(*placement, request);
  return *std::move(placement);
}

Placement without_nccl(const Placement& intended) {
  Plan plan = intended.plan;
  plan.all_reduce = all_reduce_without_nccl(intended.workload.cluster);
  Placement placement = dry_run(intended.workload, intended.devices, plan);
  if (!fits(placement)) {
    throw OutOfMemory(
        "without NCCL the plan does not fit: {}. Mend NCCL, or give --all-reduce {} to plan "
        "without it",
        describe_overflow(placement), all_reduce_name(plan.all_reduce));
  }
  return placement;
}

std::string plan_file_text(const Placement& placement, bool of_run) {
  SavedPlan saved{placement.plan, names_of(placement.devices)};
  if (of_run && placement.devices.front().is_gpu()) {
    const Kernels& kernels = placement.plan.kernels;
    saved.kernels = {describe_hardware(placement.devices), kernels.cudnn, kernels.graphs};
  }
  if (of_run && placement.devices.size() > 1) {  // One device has only one order.
    for (const DeviceSpec& device : placement.devices) saved.speeds.push_back(device.speeds);
  }
  return plan_to_json(saved);
}

}  // namespace nmt
