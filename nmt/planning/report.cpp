#include "nmt/planning/report.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "nmt/io/names.h"
#include "nmt/planning/advice.h"
#include "nmt/planning/dry_run.h"
#include "placement/hardware.h"
#include "placement/trace.h"
#include "src/base/units.h"
#include "src/program/cost.h"
#include "src/program/verify.h"

namespace nmt {
namespace {

std::string describe_hardware(const Placement& placement) {
  const std::vector<DeviceSpec>& devices = placement.devices;
  std::map<std::string, int> counts;
  int threads = 0;
  for (const DeviceSpec& device : devices) {
    ++counts[device.model];
    threads += device.threads;
  }
  std::string text;
  for (const auto& [model, count] : counts) text += fmt::format("{} x {}, ", count, model);
  if (!devices.front().is_gpu()) text += fmt::format("{} thread(s) in all, ", threads);
  const Kernels& kernels = placement.plan.kernels;
  return text + name_of(devices.front().precision) + (kernels.cudnn ? ", cuDNN" : "") +
         (kernels.graphs ? ", CUDA graphs" : "");
}

std::map<AllReduce, double> price_other_exchanges(const Placement& placement) {
  constexpr int kMostReplicas = 8;  // in a process; copies among more take long to schedule
  Plan plan = placement.plan;
  std::map<AllReduce, double> seconds;
  if (plan.all_replicas() == 1 || plan.replicas > kMostReplicas) return seconds;
  const auto route = [&] { return route_of(plan, placement.devices, placement.workload.cluster); };
  std::vector<Route> seen = {route()};
  for (const AllReduce way :
       {AllReduce::kNccl, plan.processes > 1 ? AllReduce::kMpi : AllReduce::kCopy,
        AllReduce::kHierarchical, AllReduce::kCentral}) {
    plan.all_reduce = way;
    if (std::ranges::count(seen, route()) > 0 ||
        (way == AllReduce::kNccl &&
         !nccl_can_serve({placement.devices}, {plan.replicas, plan.group_size}))) {
      continue;
    }
    seen.push_back(route());
    DryRun run(placement.workload, placement.devices, plan, DryRun::Scope::kQuick);
    if (fits({.devices = placement.devices,
              .plan = plan,
              .peak_bytes = run.peak_bytes(),
              .host_bytes = run.host_bytes()}))
      seconds[way] = run.step_seconds();
  }
  return seconds;
}

// By what factor the step's time changes if every price is at the slow (1) or the fast (-1) end of
// its range.
double slowdown_at_extreme(const Placement& placement, double step_seconds, int direction) {
  std::vector<DeviceSpec> devices = placement.devices;
  constexpr double kHostSpread = 2;
  double error = 0;
  for (DeviceSpec& device : devices) {
    error = std::max(error, device.speeds.error);
    const double factor = std::pow(device.speeds.link_spread, direction);
    device.speeds.link_bandwidth /= factor;
    device.speeds.outer_bandwidth /= factor;
    if (device.described) device.speeds.host_memory_bandwidth /= std::pow(kHostSpread, direction);
  }
  double by_links = 1;
  if (devices.front().described && planned_devices(devices, placement.plan).size() > 1) {
    DryRun run(placement.workload, devices, placement.plan, DryRun::Scope::kQuick);
    by_links = std::pow(run.step_seconds() / step_seconds, direction);
  }
  return std::pow(std::max(1.0, by_links) * (1 + error), direction);
}

// Those of the model's choices that are not GNMT's.
std::string describe_choices(const ModelConfig& model) {
  std::string text;
  if (model.cell != CellKind::kLstm) text += ", " + name_of(model.cell) + " cells";
  if (model.encoder != EncoderKind::kGnmt) text += ", " + name_of(model.encoder) + " encoder";
  if (model.decoder != DecoderKind::kGnmt) text += ", " + name_of(model.decoder) + " decoder";
  return text;
}

// Speed is predicted for the typical batch, but memory is taken for this one.
std::string describe_largest_batch(const Workload& workload) {
  if (workload.worst_batches.empty()) return "";
  const BatchShape largest = std::ranges::max(workload.worst_batches, {}, tokens_in);
  return fmt::format("at most: {} sentences of {} + {} tokens\n", largest.sentences,
                     largest.source_length, largest.target_length);
}

// All that one process takes of its host's memory.
int64_t process_bytes(const Placement& placement, const std::optional<Course>& course,
                      int64_t recorded_bytes) {
  constexpr int64_t kBytesPerPair = 8;
  constexpr int64_t kCodeBytes = 48 * kMiB, kScratchBytes = 12 * kMiB;  // the second for a thread
  const int64_t bytes =
      placement.host_bytes + recorded_bytes + (course ? course->pairs * kBytesPerPair : 0);
  const DeviceSpec& first = placement.devices.front();
  // Rounded up, so that --host-memory accepts the figure as it is printed.
  if (first.is_gpu()) return round_up(bytes + kHostLibraryBytes, kGiB / 4);
  return std::reduce(placement.peak_bytes.begin(), placement.peak_bytes.end(),
                     bytes + kCodeBytes + first.host_threads * kScratchBytes);
}

RunForecast forecast_run(const Course& course, double step_seconds) {
  RunForecast run{.steps = course.steps,
                  .epoch_seconds = static_cast<double>(course.epoch_steps) * step_seconds,
                  .seconds = static_cast<double>(course.steps) * step_seconds,
                  .checkpoints = 1};
  // Equal periods save together.
  for (auto period = course.saves.begin(); period != course.saves.end(); ++period) {
    const auto earlier = [&](auto Period::*field) {
      return std::ranges::count(course.saves.begin(), period, (*period).*field, field) > 0;
    };
    if (period->epoch && !earlier(&Period::epoch))
      run.checkpoints += run.steps / course.epoch_steps;
    if (period->steps > 0 && !earlier(&Period::steps)) run.checkpoints += run.steps / period->steps;
    if (period->seconds > 0) run.checkpoints += static_cast<int64_t>(run.seconds / period->seconds);
  }
  // Beside the kept ones there are the best, and the one that is being written.
  if (course.keep_checkpoints > 0)
    run.checkpoints = std::min<int64_t>(run.checkpoints, course.keep_checkpoints + 2);
  return run;
}

// Returns use(title, program, timeline).
auto with_predicted_step(const Placement& placement, const auto& use) {
  DryRun run(placement.workload, placement.devices, placement.plan, DryRun::Scope::kWholeJob);
  const Schedule& step = run.typical_step();
  Timeline timeline = step.predicted;
  const double correction = placement.devices.front().speeds.correction;
  for (Interval& interval : timeline)
    interval = {correction * interval.start, correction * interval.end};
  std::string title = "Predicted step: " + describe_layout(placement.plan);
  if (run.omitted().count > 0)
    title += fmt::format("; {} micro-batches are left out", run.omitted().count);
  return use(title, step.program, timeline);
}

}  // namespace

std::string describe_job(const Workload& workload) {
  const ModelConfig& model = workload.model;
  const BatchShape& batch = workload.typical_batch;
  return fmt::format(
      "model: {} + {} layers of {} units{}, vocabulary {}, {:.1f} million parameters\n"
      "batch: {} sentences of {} + {} tokens\n{}",
      model.encoder_layers, model.decoder_layers, model.hidden_size, describe_choices(model),
      model.target_vocab_size, static_cast<double>(parameter_count(model)) / 1e6, batch.sentences,
      batch.source_length, batch.target_length, describe_largest_batch(workload));
}

std::string describe_workload(const Placement& placement) {
  const int processes = placement.plan.processes;
  return fmt::format("{}hardware: {}{}", describe_job(placement.workload),
                     describe_hardware(placement),
                     processes > 1 ? fmt::format(", in each of {} processes", processes) : "");
}

StepReport step_report(const Placement& placement, const Model& model, const Program& program,
                       const Timeline& timeline, const Omitted& omitted) {
  const BatchShape& batch = placement.workload.typical_batch;
  StepReport step{.plan = placement.plan,
                  .seconds = duration(timeline) + omitted.seconds,
                  .source_tokens = int64_t{batch.sentences} * batch.source_length,
                  .target_tokens = int64_t{batch.sentences} * batch.target_length};
  for (int i = 0; i < std::ssize(placement.devices); ++i) {
    step.devices.push_back(
        {.name = placement.devices[i].name(),
         .holds = holdings(placement.plan, i),
         .limit_bytes = usable_bytes(placement.devices[i], placement.plan.all_reduce)});
  }
  if (!placement.plan.offloaded.empty()) {
    step.host = {.name = "host",
                 .holds = {placement.plan.offloaded.begin(), placement.plan.offloaded.end()},
                 .peak_bytes = placement.host_bytes,
                 .limit_bytes = room_on_host(placement)};
  }
  for (size_t i = 0; i < timeline.size(); ++i) {
    const Task& task = program.tasks()[i];
    const Work work = work_in(task);
    const int times = omitted.times(task);
    DeviceReport& device = step.of(*task.device);
    device.bytes_moved += times * std::llround(work.bytes + work.factor_bytes);
    device.launches += times * std::llround(work.launches);
    if (task.lane == Lane::kCompute)
      device.busy =
          std::min(1.0, device.busy + times * (timeline[i].end - timeline[i].start) / step.seconds);
  }
  for (const Replica& replica : model.replicas()) {
    for (const Device* device : replica.group) {
      step.devices[device->index()].peak_bytes = placement.peak_bytes[device->index()];
    }
    for (const Bucket& bucket : replica.buckets) {
      DeviceReport& device = step.devices[bucket.device().index()];
      device.weight_bytes += bucket.weights.tensor().bytes();
      device.gradient_bytes += bucket.gradients.tensor().bytes();
      DeviceReport& owner = bucket.offloaded ? step.host.value() : device;
      owner.optimizer_bytes += bucket.master.tensor().bytes();
      for (const Allocation& slot : bucket.slots) owner.optimizer_bytes += slot.tensor().bytes();
    }
    if (!step.host) continue;
    for (const HostBuffers& buffers : replica.host_buffers) {
      step.host->weight_bytes += buffers.weights.tensor().bytes();
      step.host->gradient_bytes += buffers.gradients.tensor().bytes();
    }
  }
  return step;
}

std::string summarize(const Placement& placement) {
  std::string text = "plan: " + describe_layout(placement.plan);
  for (int i = 0; i < std::ssize(placement.devices); ++i) {
    const std::vector<std::string> held = holdings(placement.plan, i);
    text += fmt::format("\n  {}: ", placement.devices[i].name());
    text += held.empty() ? "idle"
                         : fmt::format("{} (at most {})", fmt::join(held, ", "),
                                       format_bytes(placement.peak_bytes[i]));
  }
  if (placement.plan.offloaded.empty()) return text;
  return text + fmt::format("\n  host: the optimiser of {} (at most {})",
                            fmt::join(placement.plan.offloaded, ", "),
                            format_bytes(placement.host_bytes));
}

PlanReport forecast(const Placement& placement, const std::optional<Course>& course) {
  const Workload& workload = placement.workload;
  DryRun run(workload, placement.devices, placement.plan, DryRun::Scope::kWholeJob);
  const Schedule& step = run.typical_step();
  constexpr size_t kMostVerified = 20'000;  // tasks; the check's time grows with their square
  if (step.order.size() <= kMostVerified) verify(step);

  // Dry runs of batches beyond this take long, and nobody would train on them.
  constexpr int kMostPerReplica = 4096;
  const int ceiling =
      std::max(workload.typical_batch.sentences, kMostPerReplica * placement.plan.all_replicas());
  PlanReport result{.subject = describe_workload(placement),
                    .step = step_report(placement, run.models().front(), step.program,
                                        step.predicted, run.omitted()),
                    .described = placement.devices.front().described,
                    .basis = basis_of_speeds(placement.devices, !placement.plan.offloaded.empty()),
                    .bottleneck = find_bottleneck(step.program, step.predicted, run.omitted()),
                    .largest_batch = largest_batch(placement, ceiling),
                    .checkpoint_bytes = checkpoint_bytes(
                        workload.model, workload.optimizer.value_or(Optimizer::kSgd)),
                    .host_bytes = process_bytes(placement, course, run.recorded_bytes()),
                    .changes = placement.changes,
                    .exchange = placement.exchange,
                    .other_exchanges = price_other_exchanges(placement),
                    .runners_up = placement.runners_up,
                    .notes = placement.notes};
  result.larger_may_fit = result.largest_batch == ceiling;
  const double on_devices = result.step.seconds * placement.devices.front().speeds.correction;
  result.step.seconds = run.step_seconds();
  if (result.step.seconds > on_devices) {
    for (DeviceReport& device : result.step.devices)
      device.busy *= on_devices / result.step.seconds;
    int64_t tasks = 0;
    for (const Task& task : step.program.tasks()) tasks += run.omitted().times(task);
    result.bottleneck = fmt::format("the host, which prepares {} operations for each step", tasks);
  }
  if (std::string cause = blame_memory(placement); !cause.empty())
    result.bottleneck = std::move(cause);
  if (course) result.run = forecast_run(*course, result.step.seconds);
  result.least_seconds =
      result.step.seconds * slowdown_at_extreme(placement, result.step.seconds, -1);
  result.most_seconds =
      result.step.seconds * slowdown_at_extreme(placement, result.step.seconds, 1);
  return result;
}

OrderedJson to_json(const PlanReport& report, const Placement& placement) {
  OrderedJson json = to_json(report);
  json["plan"] = OrderedJson::parse(plan_file_text(placement, /*of_run=*/false));
  return json;
}

std::function<std::string()> drawing_of(const Placement& placement) {
  return [placement] { return with_predicted_step(placement, trace_svg); };
}

PlanResult plan_result(const Placement& placement, const std::optional<Course>& course) {
  const PlanReport report = forecast(placement, course);
  return {report.step.seconds, report.step.tokens_per_second(), to_text(report),
          to_ordered_text(to_json(report, placement), 2) + '\n', drawing_of(placement)};
}

void write_predicted_trace(const Placement& placement, const std::filesystem::path& path) {
  with_predicted_step(placement, [&](const auto&... step) { write_trace(path, step...); });
}

}  // namespace nmt
