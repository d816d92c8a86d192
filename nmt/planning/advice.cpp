#include "nmt/planning/advice.h"

#include <fmt/format.h>

#include <utility>

#include "nmt/planning/calibration.h"
#include "nmt/planning/changes.h"
#include "nmt/planning/dry_run.h"

namespace nmt {
namespace {

constexpr double kPoorUse = 0.6;  // of the speed that so many devices should give

// The plan's speed as a share of what its job's devices would give if each were as fast as the
// first is alone, with the whole batch and memory to spare.
double efficiency(const Placement& placement) {
  const Problem problem = make_problem(placement.workload, placement.devices);
  double alone = problem.vocabulary.seconds;
  for (const Load& layer : problem.layers) alone += layer.seconds;
  return alone * placement.devices.front().speeds.correction /
         problem.step_seconds(placement.plan) / static_cast<double>(placement.devices.size());
}

// Empty if the devices are used well.
std::string describe_poor_use(const Placement& placement, const PlanRequest& request) {
  const auto devices = static_cast<int>(placement.devices.size()) * placement.plan.processes;
  if (devices == 1) return "";
  const int idle = devices - placement.plan.devices_used() * placement.plan.processes;
  const double use = efficiency(placement);
  if (idle == 0 && use >= kPoorUse) return "";

  Workload alone = placement.workload;
  alone.cluster = {};
  alone.all_reduce.reset();
  alone.offload = Offload::kNone;
  int64_t effort = 0;
  const double on_one =
      predicted_speed(alone, {placement.devices.front()}, {.kernels = request.kernels}, effort);
  const double speed_up = on_one > 0 ? predicted_speed(placement) / on_one : 0;
  if (idle == 0 && speed_up >= kPoorUse * devices) return "";
  std::string note =
      on_one > 0
          ? fmt::format("the {} devices are predicted to be only {:.1f} times as fast as one",
                        devices, speed_up)
          : fmt::format(
                "one device does not hold the model and its optimiser, but the {} are "
                "predicted to spend {:.0f}% of their time on waiting, sending and smaller "
                "products",
                devices, 100 * std::max(0.0, 1 - use));
  if (idle > 0)
    note +=
        fmt::format(", and {} will stay idle, since no plan that was tried gains from them", idle);
  return request.layout == LayoutOptions{} ? note : note + ", in the layout that was asked for";
}

std::string note_input_feeding(const Placement& placement, const PlanRequest& request) {
  Workload gnmt = placement.workload;
  gnmt.model.decoder = DecoderKind::kGnmt;
  int64_t effort = 0;
  const double speed = predicted_speed(gnmt, placement.devices, request, effort);
  std::string note =
      "with input feeding each of the decoder's steps waits for all its layers and the attention, "
      "so they cannot overlap on several devices";
  if (speed == 0) return note;
  return fmt::format("{}; --decoder gnmt is predicted to train {:.1f} times as fast here", note,
                     speed / predicted_speed(placement));
}

}  // namespace

void advise(Placement& placement, const PlanRequest& request) {
  std::string poor_use = describe_poor_use(placement, request);
  const bool for_report = request.advice.for_report;
  if (for_report || !poor_use.empty()) placement.changes = try_changes(placement, request);
  // A report lists them all.
  const auto best = std::ranges::find(placement.changes, Change::Verdict::kHelps, &Change::verdict);
  if (!for_report && best != placement.changes.end())
    poor_use += fmt::format(". With {}: {}", best->options, describe_gain(*best));
  if (!poor_use.empty()) placement.notes.push_back(poor_use);
  if (placement.workload.model.decoder == DecoderKind::kInputFeeding &&
      placement.devices.size() > 1) {
    placement.notes.push_back(note_input_feeding(placement, request));
  }
}

std::string blame_memory(const Placement& placement) {
  constexpr double kMuchFaster = 1.25;
  constexpr int kMostSentences = 512;  // in a micro-batch; more gain little, and take long to try
  const Workload& workload = placement.workload;
  Placement roomy = placement;
  const int64_t share = divide_up(workload.typical_batch.sentences, roomy.plan.all_replicas());
  roomy.plan.micro_batches = static_cast<int>(divide_up(share, kMostSentences));
  if (roomy.plan.micro_batches >= placement.plan.micro_batches) return "";
  const double gain = predicted_speed(roomy) / predicted_speed(placement);
  if (gain < kMuchFaster) return "";
  roomy.peak_bytes =
      DryRun(workload, roomy.devices, roomy.plan, DryRun::Scope::kQuick).peak_bytes();
  if (fits(roomy)) return "";
  return fmt::format(
      "memory, which forces {} micro-batches; with room for {}, this plan would be {:.1f} times as "
      "fast",
      placement.plan.micro_batches, roomy.plan.micro_batches, gain);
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
  for (int tries = 0; tries < 8 && fitting + 1 < too_many && effort < kFullEffort / 2; ++tries) {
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
