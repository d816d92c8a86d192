#include <nlohmann/json.hpp>

#include "nmt/cli/commands.h"
#include "nmt/config/settings.h"
#include "nmt/distributed/process_group.h"
#include "nmt/planning/advice.h"
#include "nmt/planning/calibration.h"
#include "nmt/planning/report.h"
#include "nmt/training/benchmark.h"
#include "placement/trace.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/cpu/threads/instructions.h"
#include "src/program/measure.h"

namespace nmt {
namespace {

struct Output {
  std::string text;
  OrderedJson json;
};

Output describe(const Placement& placement, const Benchmark& result) {
  const StepReport& step = result.step;
  const double rate = result.matrix_flops / step.seconds;
  const double ceiling = measure_matrix_ceiling(
      {placement.devices.begin(), placement.devices.begin() + step.plan.devices_used()});

  std::string text = fmt::format("{}\nplan: {}\n\n{}\n", describe_workload(placement),
                                 describe_layout(step.plan), device_table(step));
  text += fmt::format("measured: {:.0f} tokens/s ({:.0f} target tokens/s)\n",
                      step.tokens_per_second(), step.target_tokens_per_second());
  text += fmt::format("step: median {:.1f} ms, from {:.1f} to {:.1f}; predicted {:.1f}\n",
                      1e3 * step.seconds, 1e3 * result.fastest_seconds,
                      1e3 * result.slowest_seconds, 1e3 * result.predicted_seconds);
  text +=
      fmt::format("matrix products: {:.1f} GFLOP/s, {:.0f}% of the measured ceiling of {:.1f}\n",
                  rate / 1e9, 100 * rate / ceiling, ceiling / 1e9);
  text += "time by layer, over all devices:\n";
  for (const auto& [layer, seconds] : result.layer_seconds)
    text += fmt::format("  {:<18} {:>9.1f} ms\n", layer, 1e3 * seconds);
  if (!placement.exchange.empty()) text += fmt::format("all-reduce: {}\n", placement.exchange);
  for (const std::string& note : placement.notes) text += fmt::format("note: {}\n", note);

  OrderedJson json = to_json(step);
  json["fastest_step_seconds"] = result.fastest_seconds;
  json["slowest_step_seconds"] = result.slowest_seconds;
  json["predicted_step_seconds"] = result.predicted_seconds;
  json["gflops"] = rate / 1e9;
  json["ceiling_gflops"] = ceiling / 1e9;
  json["layer_seconds"] = result.layer_seconds;
  json["precision"] = name_of(placement.devices.front().precision);
  json["lstm_kernel"] = placement.plan.kernels.cudnn ? "cudnn" : "fused";
  json["cuda_graphs"] = placement.plan.kernels.graphs;
  json["notes"] = placement.notes;
  return {text, json};
}

// On the first 1, 2, 4... devices, with the batch as given and with that batch for each device.
void add_scaling(const Placement& whole, const JobConfig& config, int steps, Output& output) {
  const Workload& workload = whole.workload;
  const std::vector<DeviceSpec>& devices = whole.devices;
  constexpr auto kRow = "{:>7} {:>9} {:>10} {:>10} {:>8}  {}\n";
  output.text +=
      "\n" + fmt::format(kRow, "devices", "sentences", "tokens/s", "predicted", "speed-up", "plan");
  std::vector<int> counts;
  for (int count = 1; count < std::ssize(devices); count *= 2) counts.push_back(count);
  counts.push_back(static_cast<int>(devices.size()));

  // The other layout options hold only for one number of devices.
  const LayoutOptions given = plan_request(config).layout;
  const PlanRequest request{
      .layout = {.micro_batches = given.micro_batches, .time_chunks = given.time_chunks},
      .kernels = {whole.plan.kernels.cudnn, whole.plan.kernels.graphs}};
  double baseline = 0;  // of the fewest devices that hold the model
  for (const bool growing : {false, true}) {
    for (const int count : counts) {
      if (growing && count == 1) continue;
      Workload scaled = workload;
      if (growing) scaled.typical_batch.sentences *= count;
      const int all_devices = count * workload.cluster.processes;
      const int sentences = scaled.typical_batch.sentences;
      OrderedJson& row = output.json["scaling"].emplace_back(
          OrderedJson{{"devices", all_devices}, {"sentences", sentences}});
      inform("timing {} sentences on {} device(s)", sentences, all_devices);
      try {
        const Benchmark result = run_benchmark(
            place(scaled, calibrated({devices.begin(), devices.begin() + count}), request), config,
            steps);
        const double speed = result.step.tokens_per_second();
        const double predicted = speed * result.step.seconds / result.predicted_seconds;
        if (baseline == 0) baseline = speed;
        row.update({{"tokens_per_sec", speed}, {"predicted_tokens_per_sec", predicted}});
        output.text +=
            fmt::format(kRow, all_devices, sentences, std::llround(speed), std::llround(predicted),
                        fmt::format("{:.2f}", speed / baseline), describe_layout(result.step.plan));
      } catch (const OutOfMemory&) {
        output.text += fmt::format(kRow, all_devices, sentences, "-", "-", "-", "does not fit");
      }
    }
  }
}

struct Bench final : Command {
  PlanConfig config;
  Option<int> steps = Default{10};
  Option<bool> scaling = Default{false};

  Bench() {
    options = OptionTable(config);
    options.erase("hardware host-memory hosts network-gbits");
    options.add(Section::kWorkload,
                {{"steps", steps, integer(1, 1e6), "Steps to time, after warming up"},
                 {"scaling", scaling, kFlag,
                  "Measure 1, 2, 4... of the devices. Of the layout options these keep "
                  "--micro-batches, --time-chunks and --all-reduce"}});
    options.add(Section::kOutput, {json_option()});
  }

  int run() override {
    CallThread thread(config.stall_timeout->count());
    try {
      call_in_job(thread, [this] { measure(); });
    } catch (const Stalled& error) {  // The call still refers to this object.
      log_fatal(fmt::format("error: {}", error.what()));
      std::_Exit(exit_status(error));
    }
    return 0;
  }

  void measure() {
    ProcessGroup group{config};
    group.run(options, [&] {
      if (config.trace) check_trace_path(*config.trace);
      Workload workload = synthetic_workload(config);
      workload.cluster = group.membership.cluster;
      const std::vector<DeviceSpec> devices = calibrated(group.find_devices());
      PlanRequest request = plan_request(config);
      request.trial = std::bind_front(&ProcessGroup::try_placement, &group);
      Placement placement = place(workload, devices, request);
      if (*config.precision == "auto" && cpu::instructions().bf16) suggest_bf16(placement);
      Output output = describe(placement, run_benchmark(placement, config, *steps));
      config.trace.reset();
      if (*scaling) add_scaling(placement, config, *steps, output);
      print(*json ? to_ordered_text(output.json, 2) + '\n' : output.text);
      return TrainResult();
    });
  }
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace nmt
