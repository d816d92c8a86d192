#include "nmt/engine/devices.h"
#include "nmt/options/option_table.h"
#include "nmt/planning/calibration.h"
#include "nmt/planning/progress.h"
#include "nmt/training/settings.h"
#include "placement/trace.h"

namespace nmt {

PlanResult plan(const PlanConfig& config) {
  const PlanConfig checked = overlay(PlanConfig(), config);
  if (checked.trace) check_trace_path(*checked.trace);
  Workload workload = synthetic_workload(checked);
  workload.cluster = described_cluster(checked);
  const PlanningProgress progress;
  const std::vector<DeviceSpec> devices =
      checked.hardware ? described_hardware(checked)
                       : calibrated(with_cudnn(ready_devices(checked), *checked.lstm_kernel));
  const Placement placement = place(workload, devices, plan_request(checked));
  if (checked.trace) write_predicted_trace(placement, *checked.trace);
  return plan_result(placement);
}

}  // namespace nmt
