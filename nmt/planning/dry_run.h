// The real step, recorded and scheduled on devices that only keep accounts.
#pragma once

#include <optional>

#include "nmt/model/model.h"
#include "nmt/planning/workload.h"
#include "nmt/text/ids.h"
#include "placement/report.h"
#include "src/exchange/exchange.h"
#include "src/program/schedule.h"

namespace nmt {

// The same ids for the same shape: `bench` runs the very batch that was planned for.
Batch random_batch(const ModelConfig& model, BatchShape shape);

double tokens_in(const BatchShape& shape);  // of both sides

// Those that the plan uses, and then the host if it offloads.
std::vector<DeviceSpec> planned_devices(std::vector<DeviceSpec> specs, const Plan& plan);

// What a dry run and an Engine both hold. A job that does not train has no exchanges. If NCCL
// cannot be used, every process throws the same Error.
Exchanges open_exchanges(const Workload& workload, const Plan& plan, const Devices& devices);
Ensemble allocate_models(const Workload& workload, const Plan& plan, const Devices& devices,
                         const Exchanges& exchanges, int held_replicas);

// A step's time by the devices' speeds, without their correction.
double uncorrected_seconds(const Schedule& step);

// Of many micro-batches it records only enough to fill the pipeline twice.
class DryRun {
 public:
  enum class Scope : uint8_t {
    kWholeJob,  // It records every micro-batch, unless that would take long.
    kQuick,     // Where replicas never touch each other's memory, the first stands for all.
  };

  DryRun(const Workload& workload, const std::vector<DeviceSpec>& devices, const Plan& plan,
         Scope scope);

  const Ensemble& models() const { return models_; }
  const Exchanges& exchanges() const { return exchanges_; }
  // The device itself, or the one that stands for it.
  Device& device(int index) const { return *devices_[index % held_devices()]; }

  const Schedule& typical_step();
  const Omitted& omitted() const { return omitted_; }  // from the typical step, once that is made
  double step_seconds();

  // The most that each device in use will hold: the parameters' state, and the largest of the worst
  // batch, the longest pair to score and the longest sentence to translate. Saving needs nothing.
  std::vector<int64_t> peak_bytes();
  // The same for the host's pool, which no batch changes.
  int64_t host_bytes();
  // What a process's recorded steps take, outside any pool.
  int64_t recorded_bytes();

  int64_t tasks_scheduled() const { return tasks_scheduled_; }

 private:
  int held_devices() const {
    return static_cast<int>(model_.replicas().size()) * model_.plan().group_size;
  }
  Program record_step(BatchShape held, int micro_batches, bool overlap);
  std::pair<Schedule, Omitted> schedule_step(BatchShape shape);
  BatchShape held_share(BatchShape shape) const;

  const Workload& workload_;
  Scope scope_;
  Devices devices_;
  Exchanges exchanges_;
  Ensemble models_;
  const Model& model_ = models_.front();
  std::optional<Schedule> typical_;
  Omitted omitted_;
  int64_t tasks_scheduled_ = 0;
};

// The peak of a plan that cannot be made at all, since it has too large a bucket.
constexpr int64_t kTooLargeBytes = int64_t{1} << 50;

// The job as the planner sees it. It refers to `workload`.
Problem make_problem(const Workload& workload, const std::vector<DeviceSpec>& devices);

}  // namespace nmt
