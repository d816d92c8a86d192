#include "nmt/training/benchmark.h"

#include <chrono>

#include "nmt/config/settings.h"
#include "nmt/distributed/distributed_engine.h"
#include "nmt/planning/calibration.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/report.h"
#include "placement/trace.h"
#include "src/base/durations.h"
#include "src/base/errors.h"
#include "src/program/cost.h"

namespace nmt {

Benchmark run_benchmark(const Placement& placement, const JobConfig& config, int steps) {
  // The last of them is the one that is looked into. Graphs are captured in the second.
  const int warm_up = placement.plan.kernels.graphs ? 3 : 2;
  const Batch batch = random_batch(placement.workload.model, placement.workload.typical_batch);
  StepSettings settings = step_settings(config);
  PreparedStep running;  // The engine must go first, since it waits for what is running.
  DistributedEngine engine(placement, config);
  const Engine& local = engine.local();
  engine.initialize(settings.seed);

  Benchmark result;
  std::vector<double> seconds;
  StepTimes times;
  PreparedStep next = engine.prepare(batch, settings);
  for (int step = 1; step <= warm_up + steps; ++step) {
    const Clock::time_point start = Clock::now();
    running = std::move(next);
    engine.start(running, /*timed=*/step == warm_up);
    settings.step = step + 1;
    next = engine.prepare(batch, settings);
    const StepResult outcome = engine.finish(running);
    if (step > warm_up) {
      seconds.push_back(seconds_since(start));
      times.add(*running.schedule, seconds.back());
    }
    if (!std::isfinite(outcome.gradient_norm)) {
      throw Error(
          "step {} diverged, and skipped updates would flatter the speed; lower --learning-rate",
          step);
    }
    if (step != warm_up) continue;

    const Program& program = running.schedule->program;
    const Timeline& timeline = outcome.timeline;
    result.step = step_report(local.placement(), local.model(), program, timeline);
    for (size_t i = 0; i < timeline.size(); ++i) {
      const Task& task = program.tasks()[i];
      result.matrix_flops += work_in(task).matrix_flops;
      const char* row = task.lane == Lane::kCompute ? task.traits.label : "sending, alongside";
      result.layer_seconds[row] += timeline[i].end - timeline[i].start;
    }
    if (config.trace) {
      write_trace(*config.trace, "Measured step: " + describe_layout(placement.plan), program,
                  timeline);
    }
  }

  if (engine.processes() == 1) times.correct(placement.devices);
  std::sort(seconds.begin(), seconds.end());
  result.step.seconds = (seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]) / 2;
  result.fastest_seconds = seconds.front();
  result.slowest_seconds = seconds.back();
  result.predicted_seconds =
      DryRun(placement.workload, placement.devices, local.model().plan(), DryRun::Scope::kWholeJob)
          .step_seconds();
  for (const auto& device : local.devices())
    result.step.of(*device).peak_bytes = device->pool().peak();
  return result;
}

}  // namespace nmt
