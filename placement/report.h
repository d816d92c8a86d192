// A step's figures, predicted or measured, as text and as JSON.
#pragma once

#include "placement/planner.h"
#include "src/base/json.h"
#include "src/program/schedule.h"

namespace nmt {

struct DeviceReport {
  std::string name;
  std::vector<std::string> holds;  // nothing if it is idle
  double busy = 0;
  int64_t weight_bytes = 0;
  int64_t gradient_bytes = 0;
  int64_t optimizer_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t limit_bytes = 0;
  int64_t bytes_moved = 0;  // what the step's operations read and write
  int64_t launches = 0;

  int64_t activation_bytes() const {
    return peak_bytes - weight_bytes - gradient_bytes - optimizer_bytes;
  }
};

struct StepReport {
  Plan plan;
  double seconds = 0;
  int64_t source_tokens = 0;
  int64_t target_tokens = 0;
  std::vector<DeviceReport> devices;
  std::optional<DeviceReport> host;  // if it updates; its weights and gradients are pinned buffers

  DeviceReport& of(const Device& device) {
    return device.spec().is_host ? host.value() : devices.at(device.index());
  }
  double tokens_per_second() const {
    return static_cast<double>(source_tokens + target_tokens) / seconds;
  }
  double target_tokens_per_second() const { return static_cast<double>(target_tokens) / seconds; }
};

// The micro-batches that a dry run left out, which are like one that it has.
struct Omitted {
  int like = 0;
  int count = 0;
  double seconds = 0;  // that they add to the step

  int times(const Task& task) const { return 1 + (task.traits.micro_batch == like ? count : 0); }
};

// Something that a person could change, and what a short search found with it.
struct Change {
  enum class Verdict : uint8_t { kHelps, kUseless, kUnclear };

  std::string options;  // or words, if there are no options for it
  bool alters_training = false;
  double tokens_per_second = 0;
  double speed_up = 0;
  int devices = 0;  // in all processes
  Verdict verdict = Verdict::kUnclear;
};

// What a run on a corpus takes, without its validation and saving.
struct RunForecast {
  int64_t steps = 0;  // that are left
  double epoch_seconds = 0;
  double seconds = 0;
  int64_t checkpoints = 0;  // the most that are on the disk at once
};

struct PlanReport {
  std::string subject;  // the model, the batch and the hardware, in words
  StepReport step;
  bool described = false;    // The hardware is not present, so its speeds are estimates.
  double least_seconds = 0;  // the range of the prediction
  double most_seconds = 0;
  std::string basis;  // what the speeds rest on
  std::string bottleneck;
  int largest_batch = 0;
  bool larger_may_fit = false;
  int64_t checkpoint_bytes = 0;
  int64_t host_bytes = 0;  // all that one process takes of its host's memory
  std::optional<RunForecast> run;
  std::vector<Change> changes;                  // the best first
  std::string exchange;                         // how gradients travel, and why
  std::map<AllReduce, double> other_exchanges;  // the step's seconds with each
  std::vector<PlanEstimate> runners_up;
  std::vector<std::string> notes;
};

std::string describe_layout(const Plan& plan);

// What a device of the job holds, such as "decoder.1" and "vocabulary 0-3999".
std::vector<std::string> holdings(const Plan& plan, int device);

// What keeps the step from being shorter.
std::string find_bottleneck(const Program& program, const Timeline& timeline,
                            const Omitted& omitted);

std::string describe_gain(const Change& change);
std::string device_table(const StepReport& step);
std::string to_text(const PlanReport& forecast);

OrderedJson to_json(const StepReport& step);
OrderedJson to_json(const PlanReport& forecast);

}  // namespace nmt
