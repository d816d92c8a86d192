#include "nmt/planning/advice.h"

#include <fmt/format.h>

#include <utility>

#include "nmt/planning/calibration.h"
#include "nmt/planning/dry_run.h"

namespace nmt {
namespace {

constexpr double kPoorUse = 0.6;  // of the speed that so many devices should give
constexpr double kGoodUse = 0.7;
constexpr int64_t kAdviceEffort = kFullEffort / 4;

// The plan's speed as a share of what its job's devices would give if each were as fast as the
// first is alone, with the whole batch and memory to spare.
double efficiency(const Workload& workload, const std::vector<DeviceSpec>& devices,
                  const Plan& plan) {
  const Problem problem = make_problem(workload, devices);
  double alone = problem.vocabulary.seconds;
  for (const Load& layer : problem.layers) alone += layer.seconds;
  return alone / problem.step_seconds(plan) / static_cast<double>(devices.size());
}

// The first doubling of the batch with which replicas of the smallest group that fits do well.
std::optional<int> batch_for_good_use(const Placement& placement) {
  const auto devices = static_cast<int>(placement.devices.size());
  int group = placement.plan.group_size;
  for (const PlanEstimate& estimate : placement.runners_up) {
    if (estimate.fits()) group = std::min(group, estimate.plan.group_size);
  }
  while (devices % group != 0) ++group;

  // The step is timed on one replica's share, which spares a dry run of the whole batch.
  const std::vector<DeviceSpec> one_group(placement.devices.begin(),
                                          placement.devices.begin() + group);
  const int replicas = devices / group * placement.plan.processes;
  constexpr int kMostPerReplica = 8192;
  int64_t effort = 0;
  for (int factor = 2;
       effort < kAdviceEffort &&
       placement.workload.typical_batch.sentences * factor / replicas <= kMostPerReplica;
       factor *= 2) {
    const Workload larger = placement.workload.with_batch_scaled(factor);
    Workload share = larger.with_batch_scaled(1.0 / replicas);
    share.cluster = {};
    const Problem problem = make_problem(share, one_group);
    std::vector<PlanEstimate> found = search_plans(problem, {.replicas = 1}, kLeastEffort);
    if (found.empty()) break;
    effort += problem.effort_spent();
    PlanEstimate& best = found.front();
    best.plan.processes = placement.plan.processes;
    best.plan.replicas = devices / group;
    best.plan.all_reduce = choose_all_reduce({placement.devices, larger.cluster, larger.all_reduce},
                                             {devices / group, group});
    if (efficiency(larger, placement.devices, best.plan) >= kGoodUse)
      return larger.typical_batch.sentences;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> note_poor_use(const Placement& placement, const LayoutOptions& fixed) {
  const auto devices = static_cast<int>(placement.devices.size()) * placement.plan.processes;
  if (devices == 1) return {};
  const int idle = devices - placement.plan.devices_used() * placement.plan.processes;
  const double use = efficiency(placement.workload, placement.devices, placement.plan);
  if (idle == 0 && use >= kPoorUse) return {};

  Workload alone = placement.workload;
  alone.cluster = {};
  alone.all_reduce.reset();
  std::string note =
      find_fit(make_problem(alone, {placement.devices.front()}), {}, kQuickEffort)
          ? fmt::format("the {} devices are predicted to be only {:.1f} times as fast as one",
                        devices, use * devices)
          : fmt::format(
                "the model needs several devices, but the {} are predicted to spend {:.0f}% of "
                "their time on waiting, sending and smaller products",
                devices, 100 * std::max(0.0, 1 - use));
  if (idle > 0)
    note += fmt::format(", and {} will stay idle because using more would gain nothing", idle);
  if (fixed != LayoutOptions{})
    return {note +
            " in the layout that was asked for; without layout options, the planner looks for a "
            "better one"};
  const std::optional<int> batch = batch_for_good_use(placement);
  if (!batch) return {note + ". No larger batch that was tried would use them all well"};
  return {note + fmt::format(": a batch of {} sentences is too little work to share. A "
                             "--batch-size of about {} sentences would use them all well",
                             placement.workload.typical_batch.sentences, *batch)};
}

std::string note_input_feeding(const Placement& placement, const LayoutOptions& fixed) {
  Workload gnmt = placement.workload;
  gnmt.model.decoder = DecoderKind::kGnmt;
  const std::vector<PlanEstimate> found =
      search_plans(make_problem(gnmt, placement.devices), fixed, kAdviceEffort);
  std::string note =
      "with input feeding each of the decoder's steps waits for all its layers and the attention, "
      "so they cannot overlap on several devices";
  if (found.empty()) return note;
  DryRun run(placement.workload, placement.devices, placement.plan, DryRun::Scope::kQuick);
  return fmt::format("{}; --decoder gnmt is predicted to train {:.1f} times as fast here", note,
                     run.step_seconds() / found.front().seconds);
}

void suggest_bf16(Placement& placement, const Calibrate& calibrate) {
  if (placement.devices.front().is_gpu()) return;
  constexpr double kWorthSaying = 1.3;
  const auto seconds_in = [&](Precision precision) {
    std::vector<DeviceSpec> devices = placement.devices;
    for (DeviceSpec& device : devices) device.precision = precision;
    devices = calibrate(devices);
    // Steps may have been timed in one precision and not in the other.
    for (DeviceSpec& device : devices) device.speeds.correction = 1;
    return DryRun(placement.workload, devices, placement.plan, DryRun::Scope::kQuick)
        .step_seconds();
  };
  const double gain = seconds_in(Precision::kFp32) / seconds_in(Precision::kBf16);
  if (gain < kWorthSaying) return;
  placement.notes.push_back(fmt::format(
      "by this CPU's measured speeds, --precision bf16 would train {:.1f} times as fast", gain));
}

void suggest_bf16(Placement& placement) {
  suggest_bf16(placement, [](std::vector<DeviceSpec> devices) {
    return calibrated(std::move(devices), Measure::kIfUnknown);
  });
}

int largest_batch(const Placement& placement, int ceiling) {
  const int present = placement.workload.typical_batch.sentences;
  int64_t effort = 0;
  // The share of the room for activations that the fullest device needs.
  const auto fullness = [&](int sentences) {
    const Workload workload =
        placement.workload.with_batch_scaled(static_cast<double>(sentences) / present);
    DryRun run(workload, placement.devices, placement.plan, DryRun::Scope::kQuick);
    const std::vector<int64_t> peaks = run.peak_bytes();
    effort += run.tasks_scheduled();
    double fullest = 0;
    for (int i = 0; i < std::ssize(peaks); ++i) {
      const int64_t state = run.device(i).pool().allocated();
      const int64_t room = usable_bytes(placement.devices[i], placement.plan.all_reduce) - state;
      fullest =
          std::max(fullest, static_cast<double>(peaks[i] - state) / static_cast<double>(room));
    }
    return fullest;
  };

  // Memory grows nearly in a straight line, so each guess follows the line through the last two.
  int fitting = present;
  int too_many = ceiling + 1;
  std::pair<int, double> earlier = {0, 0};
  std::pair<int, double> latest = {present, fullness(present)};
  for (int tries = 0; tries < 8 && fitting + 1 < too_many && effort < 2 * kAdviceEffort; ++tries) {
    const double slope = (latest.second - earlier.second) / (latest.first - earlier.first);
    const double wanted =
        slope > 0 ? latest.first + (0.99 - latest.second) / slope : 2.0 * latest.first;
    const auto guess = static_cast<int>(std::clamp<double>(wanted, fitting + 1, too_many - 1));
    earlier = std::exchange(latest, {guess, fullness(guess)});
    (latest.second <= 1 ? fitting : too_many) = guess;
    if (latest.second <= 1 && latest.second > 0.97) break;
  }
  return fitting;
}

}  // namespace nmt
