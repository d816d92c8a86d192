// Choosing and showing a job's plan. Nothing here touches a device, but through a request's trial.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "nmt/plan.h"
#include "nmt/planning/workload.h"
#include "placement/planner.h"
#include "placement/report.h"
#include "src/device/spec.h"

namespace nmt {

// How long a run on a corpus is.
struct Course {
  int64_t pairs = 0;
  int64_t epoch_steps = 0;
  int64_t steps = 0;  // that are left
  int keep_checkpoints = 0;
  std::vector<Period> saves;  // whatever may lead to one
};

// What advice must know of the command to name options that it has and that would help.
struct AdviceContext {
  int batch_size = 0;            // as the option gives it; 0: there is none
  std::optional<Course> course;  // of a corpus, whose lengths follow --max-length
  bool model_is_fixed = true;    // as is its optimiser, by a checkpoint
  bool has_memory_fraction = false;
  bool has_hosts = false;   // --hosts, rather than a launcher, gives the processes.
  bool for_report = false;  // Changes are tried even if the devices are used well.
};

// What some real steps of a plan gave.
struct TrialResult {
  double seconds = 0;                                 // of a step
  std::map<std::string, std::vector<float>> results;  // by what they are, in words
  std::string failure;                                // if it did not finish
  bool out_of_memory = false;
  bool fatal = false;  // The failure has left a GPU unusable.
};

// What the user fixed. The rest is chosen.
struct KernelOptions {
  std::optional<bool> cudnn, graphs;
};

struct Placement;
using TrialRunner = std::function<TrialResult(const Placement&)>;

struct PlanRequest {
  LayoutOptions layout;
  std::optional<std::filesystem::path> file;      // a plan to run as it is
  std::optional<std::filesystem::path> previous;  // a continued run's plan, kept if it still suits
  AdviceContext advice;
  KernelOptions kernels;
  TrialRunner trial;  // Without it, no device is touched.
};

// A job, its devices, and a plan that has been dry-run on them.
struct Placement {
  Workload workload;
  std::vector<DeviceSpec> devices;
  Plan plan;
  std::vector<int64_t> peak_bytes;       // the most that each device's pool will hold
  std::string exchange;                  // how gradients travel, and why
  std::vector<std::string> notes;        // what the user should hear about this plan
  std::vector<PlanEstimate> runners_up;  // the best plans of other shapes, if there was a search
  int64_t host_bytes = 0;                // the most that the host's pool will hold
  std::vector<Change> changes;           // the best first, if any were tried

  int64_t peak_of(const Device& device) const {
    return device.spec().is_host ? host_bytes : peak_bytes[device.index()];
  }
};

// Throws OutOfMemory, with what is too big and what would help, if the job does not fit.
Placement place(const Workload& workload, const std::vector<DeviceSpec>& devices,
                PlanRequest request);

// The same without any advice, and nothing if the job does not fit.
std::optional<Placement> try_to_place(const Workload& workload,
                                      const std::vector<DeviceSpec>& devices, PlanRequest request);

// The placement of a given plan, which must be a valid one. It may not fit.
Placement dry_run(const Workload& workload, const std::vector<DeviceSpec>& devices,
                  const Plan& plan);

// What the host has for its pool, beside any CPU devices' peaks.
int64_t room_on_host(const Placement& placement);
// Whether every device, and the host, has room for its peak.
bool fits(const Placement& placement);

// The placement of the plan that takes over when NCCL fails. Throws OutOfMemory if it does not fit.
Placement without_nccl(const Placement& intended);

// The contents of plan.json. A run's has its speeds and kernels too, so that when it continues it
// orders its steps and rounds as before.
std::string plan_file_text(const Placement& placement, bool of_run);

// One line on the layout, and what each device holds.
std::string summarize(const Placement& placement);

// The dry run's findings, which placement/report.h puts into words or JSON.
PlanReport forecast(const Placement& placement, const std::optional<Course>& course = {});
PlanResult plan_result(const Placement& placement, const std::optional<Course>& course = {});

// Writes the predicted step's timeline; see placement/trace.h.
void write_predicted_trace(const Placement& placement, const std::filesystem::path& path);

}  // namespace nmt
